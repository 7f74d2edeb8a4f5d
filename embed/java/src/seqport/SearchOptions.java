package seqport;

import java.time.Duration;
import java.util.List;
import java.util.function.BiConsumer;

/**
 * How to translate, such as {@code SearchOptions.DEFAULTS.beams(4)}. It is immutable. Whatever is
 * not set has the bundle's default.
 */
public final class SearchOptions {
  public static final SearchOptions DEFAULTS = new SearchOptions((search, strings) -> {});

  final BiConsumer<LibSeqport.Search, NativeStrings> changes;

  private SearchOptions(BiConsumer<LibSeqport.Search, NativeStrings> changes) {
    this.changes = changes;
  }

  private SearchOptions with(BiConsumer<LibSeqport.Search, NativeStrings> change) {
    return new SearchOptions(changes.andThen(change));
  }

  /** The width of the search. 1 is greedy. */
  public SearchOptions beams(int count) {
    return with((search, strings) -> search.beams = count);
  }

  /** Outputs for each text, up to the number of beams. See {@link Result#alternatives}. */
  public SearchOptions nBest(int count) {
    return with((search, strings) -> search.n_best = count);
  }

  /** Limits the length of a sentence's output. See {@link Result#truncated}. */
  public SearchOptions maxNewTokens(int count) {
    return with((search, strings) -> search.max_new_tokens = count);
  }

  /** Keeps a sentence's output from ending before this many tokens. */
  public SearchOptions minNewTokens(int count) {
    return with((search, strings) -> search.min_new_tokens = count);
  }

  /** Forbids any run of this many tokens to occur twice. 0 allows it. */
  public SearchOptions noRepeatNgramSize(int size) {
    return with((search, strings) -> search.no_repeat_ngram_size = size);
  }

  /** The power of the length by which a score is divided. */
  public SearchOptions lengthPenalty(double power) {
    return with((search, strings) -> search.length_penalty = power);
  }

  /** Above 1, it discourages tokens that the output already has. */
  public SearchOptions repetitionPenalty(double penalty) {
    return with((search, strings) -> search.repetition_penalty = penalty);
  }

  /** The texts' language, for a multilingual bundle. */
  public SearchOptions sourceLang(String code) {
    return with((search, strings) -> search.source_lang = strings.copy("sourceLang", code));
  }

  /** The language to write, for a multilingual bundle. */
  public SearchOptions targetLang(String code) {
    return with((search, strings) -> search.target_lang = strings.copy("targetLang", code));
  }

  /** Cuts and flags a source that is over the model's limit. */
  public SearchOptions truncate() {
    return with((search, strings) -> search.truncate = 1);
  }

  /** Shows added special tokens, such as {@code <sep>}, in the text. */
  public SearchOptions keepSpecialTokens() {
    return with((search, strings) -> search.keep_special_tokens = 1);
  }

  /** Gives the model each text whole, with no protection and no checks. */
  public SearchOptions raw() {
    return with((search, strings) -> search.raw = 1);
  }

  /** More spans to copy, as PCRE2 patterns. They replace any that were set before. */
  public SearchOptions protect(String... patterns) {
    List<String> copy = List.of(patterns);
    return with(
        (search, strings) -> {
          search.protect = strings.copyAll("pattern", copy);
          search.protect_count = copy.size();
        });
  }

  /** Gives the model placeholders, addresses and symbols as they are. */
  public SearchOptions noProtect() {
    return with((search, strings) -> search.no_protect = 1);
  }

  /** Neither flags a doubtful sentence, nor tries it again. */
  public SearchOptions noChecks() {
    return with((search, strings) -> search.no_checks = 1);
  }

  /** The time for the whole call, its wait included. Past it, the call fails with TIMED_OUT. */
  public SearchOptions timeout(Duration time) {
    if (time.isNegative() || time.compareTo(Duration.ofMillis(Integer.MAX_VALUE)) > 0) {
      throw new IllegalArgumentException("timeout must be from 0 to 24 days, not " + time);
    }
    int milliseconds = (int) Math.max(1, time.toMillis()); // to the library, 0 is no limit
    return with((search, strings) -> search.timeout_ms = milliseconds);
  }
}

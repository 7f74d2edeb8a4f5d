package seqport;

import java.util.function.BiConsumer;

/** How to open a bundle, such as {@code OpenOptions.DEFAULTS.threads(2)}. It is immutable. */
public final class OpenOptions {
  public static final OpenOptions DEFAULTS = new OpenOptions((open, strings) -> {}, true);

  final BiConsumer<LibSeqport.Open, NativeStrings> changes;
  final boolean closesAtExit;

  private OpenOptions(BiConsumer<LibSeqport.Open, NativeStrings> changes, boolean closesAtExit) {
    this.changes = changes;
    this.closesAtExit = closesAtExit;
  }

  private OpenOptions with(BiConsumer<LibSeqport.Open, NativeStrings> change) {
    return new OpenOptions(changes.andThen(change), closesAtExit);
  }

  /** "auto" (the default), "cpu", "cuda" or "cuda:N". */
  public OpenOptions device(String name) {
    return with((open, strings) -> open.device = strings.copy("device", name));
  }

  /** Threads that decode, for all calls together. By default, the cores available. */
  public OpenOptions threads(int count) {
    return with((open, strings) -> open.threads = count);
  }

  /** Batches that are decoded at once. 1 gives the least latency. */
  public OpenOptions workers(int count) {
    return with((open, strings) -> open.workers = count);
  }

  /** The most sentences in a batch. */
  public OpenOptions batchSize(int sentences) {
    return with((open, strings) -> open.batch_size = sentences);
  }

  /** The most calls that may be unfinished at once. By default, 1,024. */
  public OpenOptions maxQueue(int calls) {
    if (calls < 1) {
      throw new IllegalArgumentException("maxQueue must be at least 1, not " + calls);
    }
    return with((open, strings) -> open.max_queue = calls);
  }

  /** Checks only the sizes of the bundle's files. */
  public OpenOptions skipChecksums() {
    return with((open, strings) -> open.skip_checksums = 1);
  }

  /**
   * Leaves out the shutdown hook that closes the translator. This is for a service that finishes
   * its requests in a hook of its own, which must then close the translator.
   */
  public OpenOptions noShutdownHook() {
    return new OpenOptions(changes, false);
  }
}

// tests/embed/test_bindings.py runs this with the default model, and a file of Python's results.
import static java.util.Map.entry;
import static seqport.SearchOptions.DEFAULTS;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Semaphore;
import java.util.stream.IntStream;
import seqport.OpenOptions;
import seqport.Result;
import seqport.SearchOptions;
import seqport.SeqportException;
import seqport.SeqportException.Status;
import seqport.Translator;

record TranslatorTest(Path bundle, Path cases) {
  static final List<String> QUESTION = List.of("Where is the station?");
  static final String ANSWER = "车站在哪里？";

  // These would outlast the test's time limit, unless they are stopped.
  static final List<String> BOOKS =
      IntStream.range(0, 2000).mapToObj(count -> "I have " + count + " books.").toList();
  static final SearchOptions ENDLESS = DEFAULTS.beams(16).minNewTokens(1000).maxNewTokens(1000);

  static final Map<String, SearchOptions> OPTIONS =
      Map.ofEntries(
          entry("defaults", DEFAULTS),
          entry("beams", DEFAULTS.beams(4).nBest(3)),
          entry("length_penalty", DEFAULTS.beams(4).lengthPenalty(0)),
          entry("max_new_tokens", DEFAULTS.maxNewTokens(2)),
          entry("min_new_tokens", DEFAULTS.minNewTokens(12)),
          entry("no_repeat_ngram_size", DEFAULTS.noRepeatNgramSize(1)),
          entry("repetition_penalty", DEFAULTS.repetitionPenalty(3)),
          entry("languages", DEFAULTS.sourceLang("en").targetLang("zh")),
          entry("truncate", DEFAULTS.raw().truncate().maxNewTokens(2)),
          entry("raw", DEFAULTS.raw()),
          entry("protect", DEFAULTS.protect("coffee", "tea")),
          entry("no_protect", DEFAULTS.noProtect()),
          entry("no_checks", DEFAULTS.noChecks()));

  public static void main(String[] args) throws IOException {
    var test = new TranslatorTest(Path.of(args[0]), Path.of(args[1]));
    test.simultaneousCallsGetPythonsResults();
    test.eachTextHasItsResult();
    test.badInputIsRefused();
    test.cancellingMakesRoomInAFullQueue();
    test.aDeadlineEndsACall();
    test.blockedStagesHoldUpNoOtherCall();
    test.closeEndsRunningAndLaterCalls();
    test.openTranslatorsLetTheJvmExit();
  }

  void simultaneousCallsGetPythonsResults() throws IOException {
    try (var translator = open(1024)) {
      var checks = new ArrayList<CompletableFuture<Void>>();
      for (String line : Files.readAllLines(cases)) {
        String[] fields = line.split("\t");
        var future = translator.translate(List.of(fields[1]), OPTIONS.get(fields[0]));
        checks.add(future.thenAccept(results -> compare(results.get(0), fields[2], fields[3])));
      }
      System.gc(); // the callback must survive it
      checks.forEach(CompletableFuture::join);
    }
  }

  static void compare(Result result, String expected, String score) {
    var alternatives = result.alternatives().stream().map(Result::text).toList();
    String described =
        "%s|%s|%b|%s|%s"
            .formatted(
                result.text(),
                spaced(result.warnings()),
                result.truncated(),
                spaced(result.tokenIds()),
                spaced(alternatives));
    expect(described.equals(expected), result + " is not " + expected);
    expect(Math.abs(result.score() - Double.parseDouble(score)) < 1e-3, result + " " + score);
  }

  static String spaced(List<?> items) {
    return "[" + String.join(" ", items.stream().map(String::valueOf).toList()) + "]";
  }

  void eachTextHasItsResult() {
    try (var translator = open(1024)) {
      translator.selfTest();
      expect(translator.device().equals("cpu"), translator.device());
      var results = translator.translate(List.of("", QUESTION.get(0))).join();
      expect(results.stream().map(Result::text).toList().equals(List.of("", ANSWER)), results);
      expect(translator.translate(List.of()).join().isEmpty(), "results for no texts");
    }
  }

  void badInputIsRefused() {
    try (var translator = open(1024)) {
      Map.of(
              "input 2: contains a NUL", translator.translate(List.of("Go.", "Go.\0 Stay.")),
              "input 1: contains a lone surrogate", translator.translate(List.of("Go \ud83d.")),
              "beams", translator.translate(QUESTION, DEFAULTS.beams(0)),
              "source language", translator.translate(QUESTION, DEFAULTS.sourceLang("fr")),
              "target language", translator.translate(QUESTION, DEFAULTS.targetLang("de")))
          .forEach((words, future) -> expectFailure(future, Status.INVALID_ARGUMENT, words));
    }
    var opening = CompletableFuture.runAsync(() -> Translator.open(bundle.resolve("absent")));
    expectFailure(opening, Status.BAD_BUNDLE, "absent");
  }

  void cancellingMakesRoomInAFullQueue() {
    try (var translator = open(1)) {
      var endless = translator.translate(BOOKS, ENDLESS);
      expectFailure(translator.translate(QUESTION), Status.QUEUE_FULL, "");
      expect(endless.cancel(false), "the call had ended");
      var next = translator.translate(QUESTION);
      while (next.isCompletedExceptionally()) {
        expectFailure(next, Status.QUEUE_FULL, "");
        Thread.yield();
        next = translator.translate(QUESTION);
      }
      expectAnswer(next);
    }
  }

  void aDeadlineEndsACall() {
    try (var translator = open(1024)) {
      for (var time : List.of(Duration.ZERO, Duration.ofMillis(50))) {
        expectFailure(translator.translate(BOOKS, ENDLESS.timeout(time)), Status.TIMED_OUT, "");
      }
    }
  }

  void blockedStagesHoldUpNoOtherCall() {
    int stages = 16;
    var started = new Semaphore(0);
    var release = new Semaphore(0);
    Thread self = Thread.currentThread();
    try (var translator = open(1024)) {
      for (int blocked = 0; blocked < stages; ) {
        var stage =
            translator
                .translate(QUESTION)
                .thenRun(
                    () -> {
                      started.release();
                      if (Thread.currentThread() != self) { // or the call had finished already
                        release.acquireUninterruptibly();
                      }
                    });
        started.acquireUninterruptibly();
        if (!stage.isDone()) {
          blocked++;
        }
      }
      expectAnswer(translator.translate(QUESTION));
    }
    release.release(stages);
  }

  void closeEndsRunningAndLaterCalls() {
    var translator = open(1024);
    var running =
        List.of(translator.translate(BOOKS, ENDLESS), translator.translate(BOOKS, ENDLESS));
    translator.translate(QUESTION).thenRun(translator::close).join();
    translator.close();
    running.forEach(future -> expectFailure(future, Status.CANCELLED, ""));
    expectFailure(translator.translate(QUESTION), Status.CANCELLED, "closed");
  }

  /** Neither translator is closed here. The caller checks the exit status and what is printed. */
  void openTranslatorsLetTheJvmExit() {
    var kept = Translator.open(bundle, OpenOptions.DEFAULTS.noShutdownHook().device("cpu"));
    expectAnswer(kept.translate(QUESTION));
    var endless = open(1024).translate(BOOKS, ENDLESS);
    Runnable atExit =
        () -> {
          expectFailure(endless, Status.CANCELLED, "");
          expectAnswer(kept.translate(QUESTION));
          System.out.println("passed");
        };
    Runtime.getRuntime().addShutdownHook(new Thread(atExit));
  }

  Translator open(int maxQueue) {
    var options = OpenOptions.DEFAULTS.device("cpu").threads(2).maxQueue(maxQueue);
    return Translator.open(bundle, options);
  }

  static void expectAnswer(CompletableFuture<List<Result>> future) {
    expect(future.join().get(0).text().equals(ANSWER), future.join());
  }

  static void expectFailure(CompletableFuture<?> future, Status status, String words) {
    try {
      throw new AssertionError("expected " + status + ", and got " + future.join());
    } catch (CompletionException wrapper) {
      var failure = (SeqportException) wrapper.getCause();
      expect(failure.status() == status && failure.getMessage().contains(words), failure);
    }
  }

  static void expect(boolean condition, Object otherwise) {
    if (!condition) {
      throw new AssertionError(otherwise);
    }
  }
}

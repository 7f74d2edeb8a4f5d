// Calls BUNDLE LINES_FILE THREADS: what the Java library costs for one call of all the lines, and
// for as many simultaneous calls of one line. Each round prints the processor seconds of all
// threads.
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import seqport.OpenOptions;
import seqport.Translator;

public class Calls {
  private static final int ROUNDS = 3;

  public static void main(String[] args) throws IOException {
    if (args.length != 3) {
      System.err.println("usage: Calls BUNDLE LINES_FILE THREADS");
      System.exit(2);
    }
    List<String> lines = Files.readAllLines(Path.of(args[1]));
    var options = OpenOptions.DEFAULTS.device("cpu").threads(Integer.parseInt(args[2]));
    try (var translator = Translator.open(Path.of(args[0]), options)) {
      Runnable oneCall = () -> translator.translate(lines).join();
      Runnable manyCalls =
          () -> {
            var futures = lines.stream().map(line -> translator.translate(List.of(line))).toList();
            futures.forEach(CompletableFuture::join);
          };

      oneCall.run(); // to warm up
      for (int round = 0; round < ROUNDS; round++) {
        String format = "{\"one_call\": %f, \"many_calls\": %f}%n";
        System.out.printf(Locale.ROOT, format, secondsOf(oneCall), secondsOf(manyCalls));
      }
    }
  }

  private static double secondsOf(Runnable action) {
    Duration before = processorTime();
    action.run();
    return processorTime().minus(before).toNanos() / 1e9;
  }

  private static Duration processorTime() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
  }
}

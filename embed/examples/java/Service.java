// An HTTP service that translates the body of each POST. embed/java/README.md says how to fill
// the folders jars and native.
//
//   java -cp 'jars/*' -Djna.library.path=native/lib Service.java BUNDLE 127.0.0.1 8080
//   curl 127.0.0.1:8080 -d "Where is the station?"
//
// The properties maxQueue and timeoutMs (java -DmaxQueue=64) set its limits.
import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpHandler;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Executors;
import seqport.OpenOptions;
import seqport.Result;
import seqport.SearchOptions;
import seqport.SeqportException;
import seqport.Translator;

public record Service(Translator translator, SearchOptions options) implements HttpHandler {
  private static final int MAX_BODY_BYTES = 1 << 16;

  public static void main(String[] args) throws IOException {
    if (args.length != 3) {
      System.err.println("usage: Service BUNDLE HOST PORT");
      System.exit(2);
    }
    var queue = OpenOptions.DEFAULTS.maxQueue(Integer.getInteger("maxQueue", 1024));
    var translator = Translator.open(Path.of(args[0]), queue);
    // HttpServer does not say when a client leaves, so a deadline bounds the work that is wasted.
    var timeout = Duration.ofMillis(Long.getLong("timeoutMs", 60_000));

    System.setProperty("sun.net.httpserver.maxReqTime", "15"); // seconds for a request to arrive
    System.setProperty("sun.net.httpserver.nodelay", "true"); // or each body waits for an ACK
    var address = new InetSocketAddress(args[1], Integer.parseInt(args[2]));
    var server = HttpServer.create(address, /* backlog= */ 1024);
    server.createContext("/", new Service(translator, SearchOptions.DEFAULTS.timeout(timeout)));
    server.setExecutor(Executors.newCachedThreadPool());
    server.start();
    System.out.println("http://" + args[1] + ":" + server.getAddress().getPort());
  }

  /** Returns once the body is read. The future's stage answers, so no thread waits for it. */
  @Override
  public void handle(HttpExchange exchange) throws IOException {
    if (!exchange.getRequestMethod().equals("POST")) {
      exchange.getResponseHeaders().set("Allow", "POST");
      fail(exchange, 405, "POST the text to translate");
      return;
    }
    byte[] body = exchange.getRequestBody().readNBytes(MAX_BODY_BYTES + 1);
    if (body.length > MAX_BODY_BYTES) {
      fail(exchange, 413, "the body is over " + MAX_BODY_BYTES + " bytes");
      return;
    }
    String text;
    try {
      text = UTF_8.newDecoder().decode(ByteBuffer.wrap(body)).toString();
    } catch (CharacterCodingException malformed) {
      fail(exchange, 400, "input 1: not valid UTF-8");
      return;
    }
    translator
        .translate(List.of(text), options)
        .whenComplete(
            (results, failure) -> {
              if (failure == null) {
                answer(exchange, 200, json(results.get(0)));
              } else {
                fail(exchange, statusOf(failure), String.valueOf(failure.getMessage()));
              }
            });
  }

  private static int statusOf(Throwable failure) {
    if (!(failure instanceof SeqportException known)) {
      return 500;
    }
    return switch (known.status()) {
      case INVALID_ARGUMENT -> 400;
      case QUEUE_FULL -> 429;
      case UNAVAILABLE, TIMED_OUT -> 503;
      default -> 500;
    };
  }

  private static void fail(HttpExchange exchange, int status, String message) {
    answer(exchange, status, "{\"error\": " + quote(message) + "}");
  }

  private static void answer(HttpExchange exchange, int status, String json) {
    byte[] body = (json + "\n").getBytes(UTF_8);
    try (exchange) {
      exchange.getResponseHeaders().set("Content-Type", "application/json");
      exchange.sendResponseHeaders(status, body.length);
      exchange.getResponseBody().write(body);
    } catch (IOException clientHasLeft) {
      // There is nobody to tell.
    }
  }

  private static String json(Result result) {
    List<String> warnings = result.warnings().stream().map(Service::quote).toList();
    return "{\"text\": %s, \"warnings\": [%s], \"truncated\": %b}"
        .formatted(quote(result.text()), String.join(", ", warnings), result.truncated());
  }

  /** A JSON string. The JDK has no JSON library. */
  private static String quote(String text) {
    var quoted = new StringBuilder("\"");
    for (char unit : text.toCharArray()) {
      if (unit < ' ' || unit == '"' || unit == '\\') {
        quoted.append("\\u%04x".formatted((int) unit));
      } else {
        quoted.append(unit);
      }
    }
    return quoted.append('"').toString();
  }
}

// java -cp jna.jar Translate.java BUNDLE "Where is the station?"
import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.PointerByReference;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;

public class Translate {
  public interface Seqport extends Library {
    Pointer seqport_open(String bundle, Pointer options, PointerByReference translator);
    Pointer seqport_translate(
        Pointer translator, String[] texts, long count, Pointer options, PointerByReference results);
    String seqport_results_text(Pointer results, long index);
    String seqport_error_message(Pointer error);
    void seqport_results_free(Pointer results);
    void seqport_error_free(Pointer error);
    void seqport_close(Pointer translator);
  }

  static final Seqport SEQPORT =
      Native.load("seqport", Seqport.class, Map.of(Library.OPTION_STRING_ENCODING, "UTF-8"));

  static void check(Pointer error) {
    if (error == null) return;
    String message = SEQPORT.seqport_error_message(error);
    SEQPORT.seqport_error_free(error);
    throw new IllegalStateException(message);
  }

  public static void main(String[] args) {
    var translator = new PointerByReference();
    var results = new PointerByReference();
    try {
      check(SEQPORT.seqport_open(args[0], null, translator));
      String[] texts = {args[1]};
      check(SEQPORT.seqport_translate(translator.getValue(), texts, 1, null, results));
      var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
      out.println(SEQPORT.seqport_results_text(results.getValue(), 0));
    } finally {
      SEQPORT.seqport_results_free(results.getValue());
      SEQPORT.seqport_close(translator.getValue());
    }
  }
}

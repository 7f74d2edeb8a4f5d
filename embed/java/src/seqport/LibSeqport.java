package seqport;

import com.sun.jna.Callback;
import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import com.sun.jna.ptr.LongByReference;
import com.sun.jna.ptr.PointerByReference;
import java.util.Map;

/** The declarations of seqport.h, for a 64-bit platform: {@code size_t} is {@code long}. */
interface LibSeqport extends Library {
  LibSeqport C = Native.load("seqport", LibSeqport.class, Map.of(OPTION_STRING_ENCODING, "UTF-8"));

  interface LogCallback extends Callback {
    void invoke(Pointer context, Pointer line);
  }

  interface FinishCallback extends Callback {
    void invoke(Pointer context, Pointer results, Pointer error);
  }

  @Structure.FieldOrder({
    "size", "device", "threads", "workers", "batch_size", "skip_checksums", "log", "log_context",
    "max_queue"
  })
  final class Open extends Structure {
    public long size;
    public Pointer device;
    public int threads, workers, batch_size, skip_checksums;
    public LogCallback log;
    public Pointer log_context;
    public long max_queue;
  }

  @Structure.FieldOrder({
    "size", "beams", "max_new_tokens", "min_new_tokens", "no_repeat_ngram_size", "length_penalty",
    "repetition_penalty", "source_lang", "target_lang", "truncate", "keep_special_tokens", "raw",
    "n_best", "keep_going", "timeout_ms", "cancellation", "on_token", "token_context", "protect",
    "protect_count", "no_protect", "no_checks"
  })
  final class Search extends Structure {
    public long size;
    public int beams, max_new_tokens, min_new_tokens, no_repeat_ngram_size;
    public double length_penalty, repetition_penalty;
    public Pointer source_lang, target_lang;
    public long truncate, keep_special_tokens;
    public int raw, n_best, keep_going, timeout_ms;
    public Pointer cancellation, on_token, token_context, protect;
    public long protect_count;
    public int no_protect, no_checks;
  }

  int seqport_error_status(Pointer error);

  String seqport_error_message(Pointer error);

  void seqport_error_free(Pointer error);

  Pointer seqport_open(Pointer bundle, Open options, PointerByReference translator);

  void seqport_close(Pointer translator);

  String seqport_device(Pointer translator);

  Pointer seqport_self_test(Pointer translator);

  Pointer seqport_cancellation_new();

  void seqport_cancel(Pointer cancellation);

  void seqport_cancellation_free(Pointer cancellation);

  Pointer seqport_default_search(Pointer translator, Search options);

  Pointer seqport_submit(
      Pointer translator,
      Pointer texts,
      long count,
      Search options,
      FinishCallback callback,
      Pointer context);

  long seqport_results_count(Pointer results);

  String seqport_results_text(Pointer results, long index);

  Pointer seqport_results_ids(Pointer results, long index, LongByReference length);

  double seqport_results_score(Pointer results, long index);

  boolean seqport_results_truncated(Pointer results, long index);

  String seqport_results_warnings(Pointer results, long index);

  Pointer seqport_results_alternatives(Pointer results, long index);

  void seqport_results_free(Pointer results);
}

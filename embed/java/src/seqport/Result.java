package seqport;

import static seqport.LibSeqport.C;

import com.sun.jna.Pointer;
import com.sun.jna.ptr.LongByReference;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;

/**
 * The translation of one text.
 *
 * @param warnings reasons to doubt it, such as "number_changed"; docs/text.md lists them
 * @param truncated whether the output met the length limit, or the source was cut
 * @param tokenIds without the start and end ids
 * @param alternatives the next best outputs, under {@link SearchOptions#nBest}
 */
public record Result(
    String text,
    List<String> warnings,
    boolean truncated,
    double score,
    List<Long> tokenIds,
    List<Result> alternatives) {

  static List<Result> copyAll(Pointer results) {
    return LongStream.range(0, C.seqport_results_count(results))
        .mapToObj(index -> copy(results, index))
        .toList();
  }

  private static Result copy(Pointer results, long index) {
    String warnings = C.seqport_results_warnings(results, index);
    return new Result(
        C.seqport_results_text(results, index),
        warnings.isEmpty() ? List.of() : List.of(warnings.split(" ")),
        C.seqport_results_truncated(results, index),
        C.seqport_results_score(results, index),
        copyIds(results, index),
        copyAll(C.seqport_results_alternatives(results, index)));
  }

  private static List<Long> copyIds(Pointer results, long index) {
    var length = new LongByReference();
    Pointer ids = C.seqport_results_ids(results, index, length);
    if (ids == null) {
      return List.of();
    }
    return Arrays.stream(ids.getLongArray(0, Math.toIntExact(length.getValue()))).boxed().toList();
  }
}

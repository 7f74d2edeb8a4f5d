package seqport;

import static seqport.LibSeqport.C;

import com.sun.jna.Pointer;

/** A failure, with its status and a message of one line. */
public final class SeqportException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The kinds of failure, in the order of {@code seqport_status}. */
  public enum Status {
    INVALID_ARGUMENT,
    BAD_BUNDLE,
    UNSUPPORTED,
    /** ONNX Runtime, the device, or memory. */
    UNAVAILABLE,
    /** The bundle ran, and gave a wrong result. */
    CHECK_FAILED,
    FAILED,
    /** The translator was closed. */
    CANCELLED,
    TIMED_OUT,
    /** The same call may be made later. */
    QUEUE_FULL;

    /** A newer library may have more. */
    private static Status of(int code) {
      return code <= values().length ? values()[code - 1] : FAILED;
    }
  }

  private final Status status;

  SeqportException(Status status, String message) {
    super(message);
    this.status = status;
  }

  public Status status() {
    return status;
  }

  /** Frees and throws an error of the library's, unless it is null. */
  static void check(Pointer error) {
    if (error == null) {
      return;
    }
    try {
      throw new SeqportException(
          Status.of(C.seqport_error_status(error)), C.seqport_error_message(error));
    } finally {
      C.seqport_error_free(error);
    }
  }
}

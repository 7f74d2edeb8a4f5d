package seqport;

import static seqport.LibSeqport.C;
import static seqport.SeqportException.check;

import com.sun.jna.Pointer;
import com.sun.jna.ptr.PointerByReference;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Consumer;
import seqport.SeqportException.Status;

/**
 * An open bundle. Threads may share it, and their calls share its batches.
 *
 * <p>The {@link System.Logger} named "seqport" is told of the device chosen and of shortages of
 * memory, and never of users' text.
 */
public final class Translator implements AutoCloseable {
  private final String device;
  private final ReadWriteLock lock = new ReentrantReadWriteLock(); // only close() writes
  private final Thread shutdownHook = new Thread(this::close, "seqport-shutdown");
  private Pointer handle; // null once closed

  private Translator(Pointer handle, boolean closesAtExit) {
    this.handle = handle;
    this.device = C.seqport_device(handle);
    // Exiting destroys native libraries' static objects, so a call that still ran could crash.
    if (closesAtExit) {
      Runtime.getRuntime().addShutdownHook(shutdownHook);
    }
  }

  public static Translator open(Path bundle) {
    return open(bundle, OpenOptions.DEFAULTS);
  }

  /** Verifies and loads the bundle in a folder, or throws a {@link SeqportException}. */
  public static Translator open(Path bundle, OpenOptions options) {
    try (var strings = new NativeStrings()) {
      var open = new LibSeqport.Open();
      open.size = open.size();
      open.log = Callbacks.LOG;
      options.changes.accept(open, strings);
      var opened = new PointerByReference();
      check(C.seqport_open(strings.copy("the bundle's path", bundle.toString()), open, opened));
      return new Translator(opened.getValue(), options.closesAtExit);
    }
  }

  /** "cpu" or "cuda:N". */
  public String device() {
    return device;
  }

  public CompletableFuture<List<Result>> translate(List<String> texts) {
    return translate(texts, SearchOptions.DEFAULTS);
  }

  /**
   * Returns at once, with the future of a result for each text, in order. A failure, even a full
   * queue, comes through the future as a {@link SeqportException}. One bad text fails its whole
   * call, and no other call.
   *
   * <p>Cancelling this future, or completing it as {@code orTimeout} does, stops decoding at its
   * next step. Cancelling a stage that depends on it does not. Dependent stages never run on the
   * library's threads, and may block.
   */
  public CompletableFuture<List<Result>> translate(List<String> texts, SearchOptions options) {
    List<String> sources = List.copyOf(texts);
    var future = new CompletableFuture<List<Result>>();
    Pointer context = Callbacks.register(future);
    try {
      Pointer cancellation = cancellationOf(future);
      whileOpen(translator -> submit(translator, sources, options, cancellation, context));
    } catch (RuntimeException failure) {
      Callbacks.unregister(context); // the callback will never come
      future.completeExceptionally(failure);
    }
    return future;
  }

  /** The cancellation lives until the future is complete, however that comes about. */
  private static Pointer cancellationOf(CompletableFuture<?> future) {
    Pointer cancellation = C.seqport_cancellation_new();
    if (cancellation == null) {
      throw new SeqportException(Status.UNAVAILABLE, "out of memory");
    }
    future.whenComplete(
        (results, failure) -> {
          C.seqport_cancel(cancellation); // it has no effect on a call that has finished
          C.seqport_cancellation_free(cancellation);
        });
    return cancellation;
  }

  private static void submit(
      Pointer translator,
      List<String> texts,
      SearchOptions options,
      Pointer cancellation,
      Pointer context) {
    try (var strings = new NativeStrings()) {
      var search = new LibSeqport.Search();
      search.size = search.size();
      check(C.seqport_default_search(translator, search));
      options.changes.accept(search, strings);
      search.cancellation = cancellation;
      search.setAutoRead(false); // the library only reads it from here on
      Pointer sources = strings.copyAll("input", texts);
      check(C.seqport_submit(translator, sources, texts.size(), search, Callbacks.FINISH, context));
    }
  }

  /** Runs the cases of the bundle's selftest.json, and throws if one fails. */
  public void selfTest() {
    whileOpen(translator -> check(C.seqport_self_test(translator)));
  }

  private void whileOpen(Consumer<Pointer> action) {
    lock.readLock().lock();
    try {
      if (handle == null) {
        throw new SeqportException(Status.CANCELLED, "the translator is closed");
      }
      action.accept(handle);
    } finally {
      lock.readLock().unlock();
    }
  }

  /**
   * Frees the model. Unfinished calls, and all later ones, fail with {@link Status#CANCELLED}. It
   * may be called at any time, and more than once.
   */
  @Override
  public void close() {
    lock.writeLock().lock();
    try {
      C.seqport_close(handle);
      handle = null;
    } finally {
      lock.writeLock().unlock();
    }
    try {
      Runtime.getRuntime().removeShutdownHook(shutdownHook);
    } catch (IllegalStateException shuttingDown) {
      // The hook has started, and finds the translator closed.
    }
  }
}

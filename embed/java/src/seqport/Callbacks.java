package seqport;

import static seqport.LibSeqport.C;

import com.sun.jna.CallbackThreadInitializer;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import java.lang.System.Logger.Level;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;

/** What the library calls from its own threads. */
final class Callbacks {
  // These are static because JNA frees a callback's native stub when the object is collected.
  static final LibSeqport.LogCallback LOG = Callbacks::log;
  static final LibSeqport.FinishCallback FINISH = Callbacks::finish;

  private static final AtomicLong LAST_CONTEXT = new AtomicLong();
  private static final Map<Pointer, CompletableFuture<List<Result>>> UNFINISHED =
      new ConcurrentHashMap<>();

  // Completing a future runs its dependent stages, and they may block. This pool grows if they do,
  // so they hold up neither the library's threads nor other futures.
  private static final Executor COMPLETER = Executors.newCachedThreadPool(Callbacks::newDaemon);

  static {
    // Attaching a thread for each callback is slow, so they stay attached. They are daemons, so
    // that they do not keep the JVM alive.
    var attached =
        new CallbackThreadInitializer(/* daemon= */ true, /* detach= */ false, "seqport");
    Native.setCallbackThreadInitializer(LOG, attached);
    Native.setCallbackThreadInitializer(FINISH, attached);
  }

  private Callbacks() {}

  /** Returns the context with which {@link #FINISH} completes this future. */
  static Pointer register(CompletableFuture<List<Result>> future) {
    var context = new Pointer(LAST_CONTEXT.incrementAndGet());
    UNFINISHED.put(context, future);
    return context;
  }

  static CompletableFuture<List<Result>> unregister(Pointer context) {
    return UNFINISHED.remove(context);
  }

  private static void finish(Pointer context, Pointer results, Pointer error) {
    var future = unregister(context);
    try {
      SeqportException.check(error);
      List<Result> copies = Result.copyAll(results);
      COMPLETER.execute(() -> future.complete(copies));
    } catch (RuntimeException | Error failure) { // JNA would only log it, and the caller would hang
      COMPLETER.execute(() -> future.completeExceptionally(failure));
    } finally {
      C.seqport_results_free(results);
    }
  }

  private static void log(Pointer context, Pointer line) {
    System.getLogger("seqport").log(Level.INFO, line.getString(0, "UTF-8"));
  }

  private static Thread newDaemon(Runnable work) {
    var thread = new Thread(work, "seqport-completer");
    thread.setDaemon(true);
    return thread;
  }
}

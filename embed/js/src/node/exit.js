// If a process exits while a worker is inside onnxruntime-node, it dies of SIGABRT. So the exit waits for that run.
const LONGEST_WAIT_MS = 30_000;
const running = new Map(); // each worker's flag

/** `hasExited` is a shared Int32Array of one element, which the worker sets as it exits. */
export function stopBeforeExit(worker, hasExited) {
  if (!running.size) process.on("exit", stopAll);
  running.set(worker, hasExited);
  worker.on("exit", () => {
    running.delete(worker);
    if (!running.size) process.off("exit", stopAll);
  });
}

function stopAll() {
  for (const worker of running.keys()) worker.postMessage({ method: "exit" });
  for (const hasExited of running.values()) Atomics.wait(hasExited, 0, 0, LONGEST_WAIT_MS);
}

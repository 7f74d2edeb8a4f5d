// Following a caller's AbortSignal. Many calls may share one, and Node warns of a leak if it has over ten listeners.
const followers = new WeakMap(); // the controllers that follow each signal

/** Abort `controller` when `signal` is aborted, until the returned function is called. */
export function follow(signal, controller) {
  if (!followers.has(signal)) followers.set(signal, new Set());
  const controllers = followers.get(signal).add(controller);
  signal.addEventListener("abort", abortFollowers); // the same listener is only added once
  return () => {
    controllers.delete(controller);
    if (!controllers.size) signal.removeEventListener("abort", abortFollowers);
  };
}

function abortFollowers({ target: signal }) {
  for (const controller of followers.get(signal)) controller.abort(signal.reason);
}

// The worker thread. It answers each request with any results, one a message, and then with `{ id }` or an error.
import { parentPort, workerData } from "node:worker_threads";
import { Engine } from "../engine.js";

const calls = new Map(); // an AbortController for each request, by id
let engine;

const METHODS = {
  async open({ location, threads, runtimeUrl, settings }) {
    const runtime = await import(runtimeUrl);
    runtime.env.logLevel = settings.logLevel;
    Object.assign(runtime.env.wasm, settings.wasm);
    engine = await Engine.open(location, runtime, threads);
  },
  translate: (...parameters) => engine.translate(...parameters),
  selfTest: (...parameters) => engine.selfTest(...parameters),
  close: () => engine?.close(),
  exit: () => process.exit(), // in a worker, this ends only the thread
};

process.on("exit", () => {
  Atomics.store(workerData.hasExited, 0, 1);
  Atomics.notify(workerData.hasExited, 0);
});

parentPort.on("message", async ({ id, method, request }) => {
  if (method === "abort") return calls.get(id)?.abort(new Error("aborted"));
  const call = new AbortController();
  calls.set(id, call);
  try {
    await METHODS[method](request, call.signal, (index, result) => parentPort.postMessage({ id, index, result }));
    parentPort.postMessage({ id });
  } catch (thrown) {
    const error = thrown instanceof Error ? thrown : new Error(String(thrown)); // WebAssembly may throw a number
    call.abort(error);
    parentPort.postMessage({ id, error, code: error.code }); // a cloned error loses its code
  } finally {
    calls.delete(id);
  }
});

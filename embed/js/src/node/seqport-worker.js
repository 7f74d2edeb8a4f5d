// The worker thread. It answers each request with any results, in parts, and then with `{ id }` or an error.
// Results go as JSON, since Node decodes all waiting messages in one turn, and a string can be left to parse later.
import { parentPort, workerData } from "node:worker_threads";
import { Engine } from "../engine.js";
import { Parts } from "./parts.js";

const calls = new Map(); // an AbortController for each request, by id
const early = new Map(); // the parts of its texts that come before a request, by id
let engine;

const METHODS = {
  async open({ location, threads, runtimeUrl, settings }) {
    const runtime = await import(runtimeUrl);
    runtime.env.logLevel = settings.logLevel;
    Object.assign(runtime.env.wasm, settings.wasm);
    engine = await Engine.open(location, runtime, threads);
  },
  async translate({ texts, options }, signal, id) {
    const send = (part) => parentPort.postMessage({ id, results: `[${part}]` });
    const parts = new Parts(send);
    const request = { texts: [...(early.get(id) ?? []), texts].flat(), options };
    await engine.translate(request, signal, (index, result) => parts.add(JSON.stringify([index, result])));
    send(parts.rest);
  },
  selfTest: (request, signal) => engine.selfTest(request, signal),
  close: () => engine?.close(),
  exit: () => process.exit(), // in a worker, this ends only the thread
};

process.on("exit", () => {
  Atomics.store(workerData.hasExited, 0, 1);
  Atomics.notify(workerData.hasExited, 0);
});

parentPort.on("message", async ({ id, method, request }) => {
  if (method === "texts") return early.set(id, [...(early.get(id) ?? []), request]);
  if (method === "abort") {
    early.delete(id);
    return calls.get(id)?.abort(new Error("aborted"));
  }
  const call = new AbortController();
  calls.set(id, call);
  try {
    await METHODS[method](request, call.signal, id);
    parentPort.postMessage({ id });
  } catch (thrown) {
    const error = thrown instanceof Error ? thrown : new Error(String(thrown)); // WebAssembly may throw a number
    call.abort(error);
    parentPort.postMessage({ id, error, code: error.code }); // a cloned error loses its code
  } finally {
    calls.delete(id);
    early.delete(id);
  }
});

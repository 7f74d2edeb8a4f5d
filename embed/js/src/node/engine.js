// Node's engine: it has the methods of ../engine.js, and forwards them to one on a worker thread.
import { access } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { stopBeforeExit } from "./exit.js";
import { Parts } from "./parts.js";

export class Engine {
  #worker;
  #requests = new Map(); // those that the worker has not answered, by id
  #nextId = 0;
  #failure = null;

  static async open(location, runtime, threads = runtime.env.wasm.numThreads || availableParallelism()) {
    process.env.ORT_DISABLE_TELEMETRY ??= "1";
    const urls = await findModules(runtime).catch(() => null);
    if (!urls) {
      process.emitWarning("seqport cannot load itself and this runtime in a worker, so it will block the event loop");
      return (await import("../engine.js")).Engine.open(location, runtime, threads);
    }
    const engine = new Engine(urls.worker);
    try {
      await engine.#request("open", { location, threads, runtimeUrl: urls.runtime, settings: settingsOf(runtime) });
    } catch (error) {
      await engine.close();
      throw error;
    }
    return engine;
  }

  constructor(workerUrl) {
    const hasExited = new Int32Array(new SharedArrayBuffer(4));
    // A worker would inherit the process's flags, and cannot start with some, such as --input-type.
    this.#worker = new Worker(workerUrl, { execArgv: [], workerData: { hasExited } });
    stopBeforeExit(this.#worker, hasExited);
    this.#worker.on("message", (message) => this.#receive(message));
    this.#worker.on("error", (error) => this.#fail(error));
    this.#worker.on("exit", (code) => this.#fail(new Error(`exit code ${code}`)));
  }

  async translate({ texts, options }, signal, onResult) {
    const id = this.#newId(signal);
    const parts = new Parts((part) => this.#worker.postMessage({ id, method: "texts", request: part }));
    const giveWay = () => nextTurn().then(() => signal.throwIfAborted());
    for (const text of texts) if (parts.add(text)) await giveWay();
    const answers = await this.#request("translate", { texts: parts.rest, options }, id);
    for (const [n, results] of answers.entries()) {
      if (n) await giveWay();
      for (const [index, result] of JSON.parse(results)) onResult(index, result);
    }
  }

  async selfTest(request, signal) {
    await this.#request("selfTest", request, this.#newId(signal));
  }

  async close() {
    await this.#request("close").catch(() => {}); // a worker that has died needs no closing
    await this.#request("exit").catch(() => {}); // the only answer is the worker's end
  }

  #newId(signal) {
    const id = this.#nextId++;
    signal?.addEventListener("abort", () => this.#worker.postMessage({ id, method: "abort" }));
    return id;
  }

  // Promise the parts of the results, still as JSON. The worker keeps the process alive only while it owes an answer.
  #request(method, request, id = this.#newId()) {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      this.#worker.postMessage({ id, method, request });
      this.#requests.set(id, { resolve, reject, parts: [] });
      this.#worker.ref();
    });
  }

  #receive({ id, results, error, code }) {
    const request = this.#requests.get(id);
    if (!request) return;
    if (results) return request.parts.push(results);
    this.#requests.delete(id);
    if (!this.#requests.size) this.#worker.unref();
    if (!error) return request.resolve(request.parts);
    if (code) error.code ??= code;
    request.reject(error);
  }

  #fail(cause) {
    this.#failure ??= new Error(`the translator's worker stopped (${cause.message}); open the bundle again`, { cause });
    for (const { reject } of this.#requests.values()) reject(this.#failure);
    this.#requests.clear();
  }
}

// A module cannot be sent to a worker, which must import it again. That is impossible if it is not the installed
// package's main module, or if a bundler has merged this package's files.
async function findModules(runtime) {
  const name = runtime.listSupportedBackends ? "onnxruntime-node" : "onnxruntime-web";
  const urls = { runtime: import.meta.resolve(name), worker: new URL("seqport-worker.js", import.meta.url) };
  await access(urls.worker);
  return (await import(urls.runtime)).InferenceSession === runtime.InferenceSession ? urls : null;
}

// What the caller has set in `runtime.env`. JSON turns a URL, which cannot be sent either, into a string.
function settingsOf({ env: { logLevel, wasm } }) {
  return { logLevel, wasm: { ...wasm, ...JSON.parse(JSON.stringify({ wasmPaths: wasm.wasmPaths })) } };
}

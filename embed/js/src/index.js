// The public interface, which keeps track of pending calls. Under Node the engine is on a worker thread.
import { Engine } from "#engine";
import { openOptions, translateOptions } from "./options.js";
import { follow } from "./signals.js";

export class Translator {
  #engine; #maxPendingCalls;
  #pending = new Set(); // an AbortController for each call
  #closing = null;

  static async open(location, runtime, options = {}) {
    if (!runtime?.InferenceSession) throw new TypeError("give onnxruntime-node or onnxruntime-web as the runtime");
    const { threads, maxPendingCalls } = openOptions(options);
    const translator = new Translator();
    translator.#maxPendingCalls = maxPendingCalls;
    translator.#engine = await Engine.open(String(location), runtime, threads);
    return translator;
  }

  async translate(texts, options = {}) {
    if (!Array.isArray(texts)) throw new TypeError("give a list of texts");
    texts = [...texts]; // they are sent over many turns, during which the caller may change its list
    const notText = texts.findIndex((text) => typeof text !== "string");
    if (notText >= 0) throw new TypeError(`input ${notText + 1}: not a string`);
    const { signal, ...rest } = translateOptions(options);
    const results = new Array(texts.length);
    const onResult = (index, result) => (results[index] = result);
    await this.#call((own) => this.#engine.translate({ texts, options: rest }, own, onResult), signal);
    return results;
  }

  async selfTest() {
    await this.#call((own) => this.#engine.selfTest(null, own));
  }

  async close() {
    for (const call of this.#pending) call.abort(closedError());
    this.#closing ??= this.#engine.close();
    await this.#closing;
  }

  // `start` gets the call's own signal, which is aborted by the caller's signal, by `close`, and by a failure.
  async #call(start, signal) {
    signal?.throwIfAborted();
    if (this.#closing) throw closedError();
    if (this.#pending.size >= this.#maxPendingCalls) {
      const error = new Error(`the queue is full (maxPendingCalls is ${this.#maxPendingCalls}); try again later`);
      throw Object.assign(error, { code: "SEQPORT_QUEUE_FULL" });
    }
    const call = new AbortController();
    const stopFollowing = signal && follow(signal, call);
    this.#pending.add(call);
    try {
      await new Promise((resolve, reject) => {
        call.signal.addEventListener("abort", () => reject(call.signal.reason));
        start(call.signal).then(resolve, reject);
      });
    } catch (error) {
      call.abort(error);
      throw error;
    } finally {
      stopFollowing?.();
      this.#pending.delete(call);
    }
  }
}

const closedError = () => new Error("the translator is closed");

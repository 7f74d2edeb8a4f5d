// Text in, text out. The whole search is one run of the bundle's generate.onnx.
import { Batcher } from "./batching.js";
import { inNode, openBundle, parseJson } from "./bundle.js";
import { Codec } from "./codec.js";
import { translateText } from "./document.js";
import { withoutDefaults } from "./graph.js";

const MOST_BEAMS = 64;
const OPTIONS = ["beams", "maxNewTokens", "sourceLang", "targetLang", "raw", "protect", "checks"];

export class Translator {
  #bundle; #runtime; #session; #codec;

  static async open(location, runtime) {
    if (!runtime?.InferenceSession) throw new TypeError("give onnxruntime-node or onnxruntime-web as the runtime");
    if (inNode) process.env.ORT_DISABLE_TELEMETRY ??= "1";
    const translator = new Translator();
    const { manifest, read } = (translator.#bundle = await openBundle(location));
    if (manifest.int8_form === "low-latency") throw new Error("export this bundle again, without --low-latency");
    const [graph, data] = await Promise.all([read("generate.onnx"), read("weights.bin")]);
    translator.#codec = await Codec.open({ manifest, read });
    translator.#runtime = runtime;
    translator.#session = await runtime.InferenceSession.create(withoutDefaults(graph, ["beams", "max_new_tokens"]), {
      externalData: [{ path: "weights.bin", data }],
    });
    return translator;
  }

  async translate(texts, options = {}) {
    if (!Array.isArray(texts)) throw new TypeError("give a list of texts");
    const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
    if (unknown) throw new TypeError(`${unknown} is not an option; they are ${OPTIONS.join(", ")}`);
    const { search, limits, source_lang: from, target_lang: to, languages } = this.#bundle.manifest;
    const beams = within("beams", options.beams ?? search.beams, MOST_BEAMS);
    const limit = within("maxNewTokens", options.maxNewTokens ?? search.max_new_tokens, limits.new_tokens);
    const { raw, protect, checks } = options, splits = !raw && Boolean(languages || (from && to && from !== to));
    if (raw && (protect || checks)) throw new TypeError("raw cannot be used with protect or checks");
    const call = { beams, raw, splits, checks: checks ?? splits, patterns: patternsOf(protect ?? splits) };
    const codec = this.#codecFor(options);
    const batcher = new Batcher((sources, width) => this.#generate(sources, width, limit));
    const results = texts.map((text, i) =>
      translateText(text, codec, (...search) => batcher.generate(...search), call).catch((error) => {
        batcher.stop();
        throw new Error(`input ${i + 1}: ${error.message}`, { cause: error });
      }),
    );
    return Promise.all(results);
  }

  async selfTest() {
    const { cases } = parseJson(await this.#bundle.read("selftest.json"));
    if (!cases.length) throw new Error("selftest.json has no cases; export again");
    for (const [i, test] of cases.entries()) {
      const { beams, max_new_tokens: maxNewTokens, source_lang: sourceLang, target_lang: targetLang } = test;
      const [result] = await this.translate([test.text], { beams, maxNewTokens, sourceLang, targetLang, raw: true });
      const isClose = Math.abs(result.score - test.score) <= test.score_tolerance;
      if (result.text !== test.translation || `${result.tokenIds}` !== `${test.token_ids}` || !isClose) {
        throw new Error(`self-test case ${i + 1} fails`);
      }
    }
  }

  async close() {
    const session = this.#session;
    this.#session = null;
    await session?.release();
  }

  // The start id and the forced first id are constants of generate.onnx.
  #codecFor(options) {
    const usual = this.#codec, codec = usual.forLanguages(options);
    if (["start", "forced_first_id"].some((name) => codec.special[name] !== usual.special[name])) {
      throw new Error(`this bundle's target language is fixed (${usual.targetLang})`);
    }
    return codec;
  }

  // The first source is the longest.
  async #generate(sources, beams, limit) {
    if (!this.#session) throw new Error("the translator is closed");
    const { token_ids: tokens, lengths, scores } = await this.#session.run(this.#feed(sources, beams, limit));
    const isForced = this.#bundle.manifest.search.forced_last_id !== null;
    return sources.map((_, row) => {
      if (!Number.isFinite(scores.data[row])) throw new Error("the model gave a score that is not a finite number");
      const start = row * tokens.dims[1], length = Number(lengths.data[row]);
      const ids = Array.from(tokens.data.slice(start, start + length), Number);
      return { ids, score: scores.data[row], truncated: length >= (isForced ? limit - 1 : limit) };
    });
  }

  #feed(batch, beams, limit) {
    const { Tensor } = this.#runtime, { pad } = this.#bundle.manifest.special_ids;
    const shape = [batch.length, batch[0].length];
    const padded = batch.flatMap((ids) => [...ids, ...Array(shape[1] - ids.length).fill(pad)]);
    const integers = (values, dims) => new Tensor("int64", BigInt64Array.from(values, (id) => BigInt(id ?? 0)), dims);
    return {
      source_ids: integers(padded, shape),
      source_mask: new Tensor("bool", Uint8Array.from(padded, (id) => id !== pad), shape),
      beams: integers([beams], [1]),
      max_new_tokens: integers([limit], [1]),
    };
  }
}

// The caller's own patterns, or null if nothing is to be protected.
function patternsOf(protect) {
  if (typeof protect === "boolean") return protect ? [] : null;
  if (!Array.isArray(protect)) throw new TypeError("protect is true, false or a list of patterns");
  return protect.map((each) => new RegExp(each, `${each instanceof RegExp ? each.flags.replace(/[gy]/g, "") : "u"}g`));
}

function within(name, value, most) {
  if (!Number.isInteger(value) || value < 1 || value > most) throw new RangeError(`${name} must be from 1 to ${most}`);
  return value;
}

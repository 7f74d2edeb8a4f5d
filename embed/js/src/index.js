// Text in, text out. The whole search is one run of the bundle's generate.onnx.
import { inNode, openBundle, parseJson } from "./bundle.js";
import { Codec } from "./codec.js";
import { withoutDefaults } from "./graph.js";
import { findSentences, replaceSentences } from "./sentences.js";

const MOST_BEAMS = 64;
const OPTIONS = ["beams", "maxNewTokens", "sourceLang", "targetLang", "raw"];
const BATCH_HYPOTHESES = 32, BATCH_TOKENS = 1536;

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
    const { source_lang: from, target_lang: to, languages } = this.#bundle.manifest;
    const splits = !options.raw && Boolean(languages || (from && to && from !== to));
    const codec = this.#codecFor(options);
    const documents = texts.map((whole, i) => {
      try {
        const [tag, text] = codec.splitTag(whole);
        const spans = splits ? findSentences(text) : [[0, text.length]];
        return { text, spans, sources: spans.map((span) => codec.fit(codec.encode(tag, text.slice(...span)))) };
      } catch (error) {
        throw new Error(`input ${i + 1}: ${error.message}`, { cause: error });
      }
    });
    const outputs = await this.#generate(documents.flatMap(({ sources }) => sources), options);
    return documents.map(({ text, spans, sources }) => {
      const own = sources.map((source) => outputs.get(source));
      const tokenIds = own.flatMap(({ ids }) => ids);
      const translations = own.map(({ ids }) => codec.decode(ids, !options.raw));
      const signs = {
        unknown_source_character: sources.flat().includes(codec.source.unknown),
        unknown_character: tokenIds.includes(codec.target.unknown),
        empty_output: sources.some((source, i) => source.length && !own[i].truncated && !translations[i].trim()),
      };
      return {
        text: replaceSentences(text, spans, translations),
        tokenIds,
        score: own.reduce((sum, { score }) => sum + score / own.length, 0),
        truncated: own.some(({ truncated }) => truncated),
        warnings: Object.keys(signs).filter((code) => signs[code]),
      };
    });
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

  // A map from each source to its output. Those of like length share a batch.
  async #generate(sources, options) {
    const { search, limits } = this.#bundle.manifest;
    const beams = within("beams", options.beams ?? search.beams, MOST_BEAMS);
    const limit = within("maxNewTokens", options.maxNewTokens ?? search.max_new_tokens, limits.new_tokens);
    const outputs = new Map(sources.map((source) => [source, { ids: [], score: 0, truncated: false }]));
    const waiting = sources.filter(({ length }) => length).sort((a, b) => b.length - a.length);
    while (waiting.length) {
      const batch = waiting.splice(0, Math.max(1, Math.min(BATCH_HYPOTHESES / beams, BATCH_TOKENS / waiting[0].length)));
      if (!this.#session) throw new Error("the translator is closed");
      const { token_ids: tokens, lengths, scores } = await this.#session.run(this.#feed(batch, beams, limit));
      for (const [row, source] of batch.entries()) {
        if (!Number.isFinite(scores.data[row])) throw new Error("the model gave a score that is not a finite number");
        const start = row * tokens.dims[1], length = Number(lengths.data[row]);
        const ids = Array.from(tokens.data.slice(start, start + length), Number);
        const truncated = length >= limit - (search.forced_last_id !== null);
        outputs.set(source, { ids, score: scores.data[row], truncated });
      }
    }
    return outputs;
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

function within(name, value, most) {
  if (!Number.isInteger(value) || value < 1 || value > most) throw new RangeError(`${name} must be from 1 to ${most}`);
  return value;
}

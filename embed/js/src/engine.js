// Text in, text out, on the thread that opens it.
import { Batcher } from "./batching.js";
import { openBundle, parseJson } from "./bundle.js";
import { Codec } from "./codec.js";
import { translateText } from "./document.js";
import { Model } from "./model.js";
import { within } from "./options.js";
import { pacer } from "./pacing.js";

const MOST_BEAMS = 64;

export class Engine {
  #bundle; #codec; #model;
  #batcher = new Batcher((rows) => this.#model.run(rows));

  static async open(location, runtime, threads) {
    const engine = new Engine();
    engine.#bundle = await openBundle(location);
    // The model is first, since it explains best why a bundle of format 1 or 2 cannot be opened.
    engine.#model = await Model.open(engine.#bundle, runtime, threads);
    try {
      engine.#codec = await Codec.open(engine.#bundle);
    } catch (error) {
      await engine.close();
      throw error;
    }
    return engine;
  }

  /** Call `onResult(index, result)` as each text is done. Aborting `signal` drops the work that has not begun. */
  async translate({ texts, options }, signal, onResult, codec = this.#codecFor(options)) {
    const { search, limits } = this.#bundle.manifest;
    const { raw, protect, checks } = options;
    const splits = !raw && translates(this.#bundle.manifest);
    const call = {
      beams: within("beams", options.beams ?? search.beams, MOST_BEAMS),
      raw,
      splits,
      checks: checks ?? splits,
      patterns: patternsOf(protect ?? splits),
      pace: pacer(signal),
    };
    const limit = within("maxNewTokens", options.maxNewTokens ?? search.max_new_tokens, limits.new_tokens);
    const { start, forced_first_id: forcedFirst } = codec.special;
    const generate = async (source, beams) => {
      const output = await this.#batcher.generate({ source, beams, limit, start, forcedFirst }, signal);
      if (!Number.isFinite(output.score)) throw new Error("the model gave a score that is not a finite number");
      return output;
    };
    const translateOne = async (text, index) => {
      try {
        await call.pace(text.length);
        onResult(index, await translateText(text, codec, generate, call));
      } catch (error) {
        if (signal.aborted) throw signal.reason;
        throw new Error(`input ${index + 1}: ${error.message ?? error}`, { cause: error });
      }
    };
    await Promise.all(texts.map(translateOne));
  }

  async selfTest(_request, signal) {
    const { cases } = parseJson(await this.#bundle.read("selftest.json"));
    if (!cases.length) throw new Error("selftest.json has no cases; export again");
    for (const [index, test] of cases.entries()) {
      const { beams, max_new_tokens: maxNewTokens, source_lang: sourceLang, target_lang: targetLang } = test;
      const options = { beams, maxNewTokens, sourceLang, targetLang, raw: true };
      let result;
      // Up to format 3, a case may lack the tag that a caller's text needs.
      const codec = Object.assign(this.#codecFor(options), { needsTag: false });
      await this.translate({ texts: [test.text], options }, signal, (_, only) => (result = only), codec);
      const isClose = Math.abs(result.score - test.score) <= test.score_tolerance;
      if (result.text !== test.translation || `${result.tokenIds}` !== `${test.token_ids}` || !isClose) {
        throw new Error(`self-test case ${index + 1} fails`);
      }
    }
  }

  /** Abort every call first. */
  async close() {
    await this.#batcher.idle();
    await this.#model.close();
  }

  #codecFor(options) {
    const usual = this.#codec;
    const codec = usual.forLanguages(options);
    const differs = (name) => codec.special[name] !== usual.special[name];
    if (!this.#model.isByRow && (differs("start") || differs("forced_first_id"))) {
      throw new Error(`this bundle's target language is fixed (${usual.targetLang}); export it again to choose another`);
    }
    return codec;
  }
}

// Whether a bundle names two natural languages, or lets a call choose them.
function translates({ source_lang: from, target_lang: to, source_langs: sources, languages, prose = true }) {
  return prose && Boolean(languages || sources?.length || (from && to && from !== to));
}

// The caller's own patterns, or null if nothing is to be protected.
function patternsOf(protect) {
  if (typeof protect === "boolean") return protect ? [] : null;
  return protect;
}

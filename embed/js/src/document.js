// One input: its sentences, the layout between them, and the result that they make together.
//
// The model reads a stand-in for each protected span. If it loses, repeats or misplaces one, it gets another kind. The
// last resort is to translate the text on each side of the failed spans. A sentence that fails a check is tried again.
import { Checker } from "./checks.js";
import { Draft } from "./draft.js";
import { Masked, covered } from "./masking.js";
import { CHARACTERS_IN_A_TURN } from "./pacing.js";
import { LIMITS, RULES, lower, pattern } from "./rules.js";
import { halves, splitSentences, trimmed } from "./splitting.js";

/**
 * `model(ids, beams)` promises {ids, score, truncated}. `call` has `beams`, `raw`, `splits`, `checks`, and `patterns`:
 * the caller's own spans to protect, or null for no protection. If it has `pace`, each step first awaits `pace(length)`.
 */
export async function translateText(text, codec, model, call) {
  if (!(call.splits || call.patterns || call.checks) || !pattern("nonSpace").isIn(text)) {
    const source = codec.fit(codec.encode(...codec.splitTag(text)));
    const results = source.length ? [codec.resultOf(source, await model(source, call.beams), !call.raw)] : [];
    return joined(results.map((result) => ({ text: result.text, result })), []);
  }
  return new Document(text, codec, model, call).translate();
}

class Document {
  #codec; #model; #call; #opening; #space; #masked; #checker; #givesWay;

  constructor(text, codec, model, call) {
    this.#codec = codec;
    this.#model = model;
    this.#call = call;
    this.#opening = text.slice(0, endOfOpening(codec, text));
    const target = codec.targetOf(codec.splitTag(this.#opening)[0]);
    this.#space = pattern("unspacedLanguage").isIn(lower(target ?? "")) ? "" : " ";
    this.#checker = call.checks ? new Checker(codec, target) : null;
    this.#masked = new Masked(text.slice(this.#opening.length));
    // A shorter text is masked and split within the step that began it.
    this.#givesWay = call.pace && text.length > CHARACTERS_IN_A_TURN;
  }

  async translate() {
    const { splits, patterns, pace } = this.#call;
    for (const _ of this.#masked.passes(this.#codec, patterns)) if (this.#givesWay) await pace(this.#masked.text.length);
    const { mask, warnings } = this.#masked, whole = [0, mask.length];
    const sentences = splits ? splitSentences(mask, this.#codec.sourceLang ?? "en") : [whole];
    return joined(await this.#translateParts(whole, sentences, (span) => this.#translateWithRetries(span)), warnings);
  }

  // Give the sentences' pieces, and the rest of `whole` as pieces that are only text.
  async #translateParts([first, last], sentences, translate) {
    const { text, mask } = this.#masked, pieces = [];
    let at = first, hasFailed = false;
    for (const sentence of sentences) {
      if (this.#givesWay) await this.#call.pace(sentence[1] - sentence[0]);
      if (hasFailed) break;
      const span = trimmed(mask, sentence);
      if (!span) continue;
      const isInner = at > first && pattern("innerGap").isIn(mask.slice(at, span[0]));
      const translation = translate(span);
      translation.catch(() => (hasFailed = true)); // it may fail before the loop ends and awaits it
      pieces.push({ text: isInner ? this.#space : text.slice(at, span[0]) }, translation);
      at = span[1];
    }
    return [...(await Promise.all(pieces)).flat(), { text: text.slice(at, last) }];
  }

  async #translateWithRetries(sentence) {
    const call = this.#call;
    let numbers = [], best = await this.#translateSentence(sentence, { numbers, beams: call.beams });
    for (const [remedy, codes] of Object.entries(RULES.retries)) {
      const faults = faultsOf(best);
      if (!codes.some((code) => faults.has(code))) continue;
      let parts = [sentence], beams = call.beams;
      if (remedy === "numbers") {
        numbers = best.flatMap((piece) => piece.numbers ?? []);
      } else if (remedy === "beams") {
        beams = RULES.checks.retryBeams;
        if (beams <= call.beams) continue;
      } else {
        parts = halves(this.#masked.mask, sentence, ["longClauseEnd"]);
        if (!parts || !call.splits || faults.has("divided")) continue;
      }
      const pieces = await this.#translateParts(sentence, parts, (span) => this.#translateSentence(span, { numbers, beams }));
      if (faultsOf(pieces).size < faults.size) best = pieces;
    }
    return best;
  }

  // An attempt has its `beams`, and the `numbers` to protect with their currencies and units.
  async #translateSentence(sentence, attempt) {
    await this.#call.pace?.(sentence[1] - sentence[0]);
    const codec = this.#codec, text = this.#masked.text.slice(...sentence);
    const mask = withNumbersCovered(this.#masked.mask.slice(...sentence), attempt.numbers), spans = pattern("span").spans(mask);
    const inParts = async (parts, fault) => [
      { text: "", faults: [fault] },
      ...(await this.#translateParts(sentence, parts, (span) => this.#translateSentence(span, attempt))),
    ];
    if (spans.length > LIMITS.spansInSentence) return inParts(around(sentence, spans), "translated_around");
    let forms = spans.map(() => 0), cuts;
    for (let drafts = 0; drafts < LIMITS.drafts && !forms.includes(RULES.standIns.usual.length); ++drafts) {
      const draft = new Draft(text, mask, spans, forms, codec.spelling, this.#call);
      const encode = () => codec.encode(...codec.splitTag(this.#opening + draft.given));
      const isFarOver = [...draft.given].length > LIMITS.charactersInToken * codec.limit;
      const source = isFarOver ? null : encode();
      const two = this.#call.splits && (isFarOver || source.length > codec.limit) && halves(this.#masked.mask, sentence);
      if (two) return inParts(two, "divided");
      const ids = codec.fit(source ?? encode());
      if (!ids.length) return [{ text }];
      const result = codec.resultOf(ids, await this.#model(ids, attempt.beams), true);
      const { text: restored, fates } = draft.restore(result.text);
      // A span that was only overtaken stays in its part, which ends with it.
      cuts = spans.flatMap(([start, end], n) => (fates[n] === "kept" ? [] : [[fates[n] === "overtaken" ? end : start, end]]));
      if (!cuts.length) return [{ text: restored, result, ...this.#checker?.check(draft.given, result) }];
      forms = forms.map((form, n) => (fates[n] === "kept" ? form : form + 1));
    }
    return inParts(around(sentence, cuts), "translated_around");
  }
}

function around([start, end], cuts) {
  const edges = [start, ...cuts.flat().map((edge) => start + edge), end];
  return Array.from({ length: cuts.length + 1 }, (_, n) => edges.slice(2 * n, 2 * n + 2));
}

function withNumbersCovered(mask, numbers) {
  const quantities = numbers.length ? pattern("quantity").all(mask) : [];
  return covered(mask, quantities.filter(([, number]) => numbers.includes(mask.slice(...number))).map(([whole]) => whole), "copy");
}

// An unknown character is no reason to prefer another attempt, but every other warning is.
function faultsOf(pieces) {
  const isIncomplete = pieces.some(({ result }) => result?.truncated || result?.warnings.includes("empty_output"));
  return new Set([...pieces.flatMap(({ faults }) => faults ?? []), ...(isIncomplete ? ["incomplete"] : [])]);
}

// A language tag, and tokens such as <formal>, that begin a text apply to all of it.
function endOfOpening(codec, text) {
  let end = codec.splitTag(text)[0].length;
  for (const [start, stop, token] of codec.source.findAdded(text)) {
    if (pattern("nonSpace").isIn(text.slice(end, start)) || !(token.special || pattern("markupToken").isIn(token.text))) break;
    end = Math.max(end, stop);
  }
  return end && end + pattern("blank").spans(text.slice(end))[0][1];
}

// The score is the sentences' mean.
function joined(pieces, warnings) {
  const results = pieces.flatMap(({ result }) => result ?? []);
  const codes = new Set([...warnings, ...faultsOf(pieces), ...results.flatMap((result) => result.warnings)]);
  return {
    text: pieces.map(({ text }) => text).join(""),
    tokenIds: results.flatMap(({ ids }) => ids),
    score: results.reduce((sum, { score }) => sum + score / results.length, 0),
    truncated: results.some(({ truncated }) => truncated),
    warnings: Object.keys(RULES.warnings).filter((code) => codes.has(code)),
  };
}

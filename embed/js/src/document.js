// One input: its sentences, the layout between them, and the result that they make together.
//
// The model reads a stand-in for each protected span. If it loses, repeats or misplaces one, it gets another kind. The
// last resort is to translate the text on each side of the failed spans.
import { Draft } from "./draft.js";
import { Masked } from "./masking.js";
import { LIMITS, RULES, pattern } from "./rules.js";
import { halves, splitSentences, trimmed } from "./splitting.js";

/**
 * `model(ids)` promises {ids, score, truncated}. `call` has `raw`, `splits`, and `patterns`: the caller's own spans to
 * protect, or null for no protection.
 */
export async function translateText(text, codec, model, call) {
  if ((!call.splits && !call.patterns) || !pattern("nonSpace").isIn(text)) {
    const source = codec.fit(codec.encode(...codec.splitTag(text)));
    return joined(source.length ? [codec.resultOf(source, await model(source), !call.raw)] : [], []);
  }
  return new Document(text, codec, model, call).translate();
}

class Document {
  #codec; #model; #call; #opening; #space; #masked;

  constructor(text, codec, model, call) {
    this.#codec = codec;
    this.#model = model;
    this.#call = call;
    this.#opening = text.slice(0, endOfOpening(codec, text));
    const target = codec.targetOf(codec.splitTag(this.#opening)[0]) ?? "";
    this.#space = pattern("unspacedLanguage").isIn(target.toLowerCase()) ? "" : " ";
    this.#masked = new Masked(text.slice(this.#opening.length), codec, call.patterns);
  }

  async translate() {
    const { mask, warnings } = this.#masked, whole = [0, mask.length];
    const sentences = this.#call.splits ? splitSentences(mask, this.#codec.sourceLang ?? "en") : [whole];
    return joined(await this.#translateParts(whole, sentences), warnings);
  }

  // Give the sentences' results, and the rest of `whole` as the strings around them.
  async #translateParts([first, last], sentences) {
    const { text, mask } = this.#masked, parts = [];
    let at = first;
    for (const span of sentences.map((each) => trimmed(mask, each)).filter(Boolean)) {
      const isInner = at > first && pattern("innerGap").isIn(mask.slice(at, span[0]));
      parts.push(isInner ? this.#space : text.slice(at, span[0]), this.#translateSentence(span));
      at = span[1];
    }
    return [...(await Promise.all(parts)).flat(), text.slice(at, last)];
  }

  async #translateSentence(sentence) {
    const codec = this.#codec, { warnings } = this.#masked;
    const text = this.#masked.text.slice(...sentence), mask = this.#masked.mask.slice(...sentence);
    const spans = pattern("span").spans(mask);
    if (spans.length > LIMITS.spansInSentence) return this.#translateAround(sentence, spans);
    let forms = spans.map(() => 0), cuts;
    for (let attempt = 0; attempt < LIMITS.attempts && !forms.includes(RULES.standIns.usual.length); ++attempt) {
      const draft = new Draft(text, mask, spans, forms, codec.spelling, this.#call);
      const encode = () => codec.encode(...codec.splitTag(this.#opening + draft.given));
      const isFarOver = [...draft.given].length > LIMITS.charactersInToken * codec.limit;
      const source = isFarOver ? null : encode();
      const two = this.#call.splits && (isFarOver || source.length > codec.limit) && halves(this.#masked.mask, sentence);
      if (two) {
        warnings.add("divided");
        return this.#translateParts(sentence, two);
      }
      const ids = codec.fit(source ?? encode());
      if (!ids.length) return text;
      const result = codec.resultOf(ids, await this.#model(ids), true);
      const { text: restored, fates } = draft.restore(result.text);
      // A span that was only overtaken stays in its part, which ends with it.
      cuts = spans.flatMap(([start, end], n) => (fates[n] === "kept" ? [] : [[fates[n] === "overtaken" ? end : start, end]]));
      if (!cuts.length) {
        const isEcho = result.text.replace(/^ +| +$/g, "") === draft.given && pattern("plainWords").isIn(draft.given);
        if (isEcho) warnings.add("not_translated");
        return { ...result, text: restored };
      }
      forms = forms.map((form, n) => (fates[n] === "kept" ? form : form + 1));
    }
    return this.#translateAround(sentence, cuts);
  }

  #translateAround([start, end], cuts) {
    const edges = [start, ...cuts.flat().map((edge) => start + edge), end];
    this.#masked.warnings.add("translated_around");
    return this.#translateParts([start, end], Array.from({ length: cuts.length + 1 }, (_, n) => edges.slice(2 * n, 2 * n + 2)));
  }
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
function joined(parts, warnings) {
  const results = parts.filter((part) => typeof part !== "string");
  const codes = new Set([...warnings, ...results.flatMap((result) => result.warnings)]);
  return {
    text: parts.map((part) => part.text ?? part).join(""),
    tokenIds: results.flatMap(({ ids }) => ids),
    score: results.reduce((sum, { score }) => sum + score / results.length, 0),
    truncated: results.some(({ truncated }) => truncated),
    warnings: Object.keys(RULES.warnings).filter((code) => codes.has(code)),
  };
}

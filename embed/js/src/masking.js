// Finding the spans of a text that must come back as they are.
//
// A text's mask is a copy of the same length, in which each protected character is replaced by a control character that
// says its kind. Later rules read the mask, so nothing inside a span can end a sentence or begin another span.
import { MASKS, RULES, compiled, edited, pattern } from "./rules.js";

export const covered = (mask, spans, kind) =>
  edited(mask, spans.map(([start, end]) => [start, end, MASKS[kind].repeat(end - start)]));

export class Masked {
  warnings = new Set();

  constructor(text) {
    this.text = this.mask = text;
  }

  /**
   * Make the mask, yielding between passes over the text.
   * `patterns` are the caller's own, as global regular expressions. Null turns protection off.
   */
  *passes(codec, patterns) {
    const { text } = this;
    yield this.#coverMatches("reserved", "copy");
    if (patterns) {
      for (const rule of pattern("mayHoldSpan").isIn(text) ? RULES.spans : []) yield this.#apply(rule);
      for (const own of patterns) {
        yield this.#cover(Array.from(text.matchAll(own), (match) => [match.index, match.index + match[0].length]), "copy");
      }
      yield this.#dropInvisible();
      yield this.#coverUnspellable(codec.spelling);
      yield this.#releaseOwnTokens(codec.source);
    }
    if (pattern("touchedWord").isIn(this.mask)) this.warnings.add("copied_word");
    yield this.#coverMatches("touchedCopy", "copy");
    yield this.#coverMatches("touchedSymbol", "symbol");
  }

  #cover(spans, kind) {
    this.mask = covered(this.mask, spans, kind);
  }

  #coverMatches(name, kind) {
    this.#cover(pattern(name).spans(this.mask), kind);
  }

  // If a pattern has groups, they are the spans, and what lies between them is text.
  #apply({ pattern: source, mask, prose }) {
    const matches = compiled(source).all(this.mask);
    this.#cover(matches.flatMap(([whole, ...groups]) => (groups.length ? groups.filter(Boolean) : [whole])), mask);
    if (prose && matches.some(([whole]) => pattern(prose).isIn(this.text.slice(...whole)))) this.warnings.add("not_translated");
  }

  // A text without words stays as it is.
  #dropInvisible() {
    if (!pattern("letter").isIn(this.mask)) return;
    const edits = pattern("invisible").spans(this.mask).map((span) => [...span, ""]);
    this.text = edited(this.text, edits);
    this.mask = edited(this.mask, edits);
  }

  #coverUnspellable(spelling) {
    this.#cover(spelling.lostWords(this.mask), "symbol");
    const words = pattern("symbols").spans(this.mask).filter((run) => pattern("alphanumeric").isIn(this.text.slice(...run)));
    this.#cover(words, "copy");
    if (words.some((word) => pattern("ordinaryWord").isIn(this.text.slice(...word)))) this.warnings.add("copied_word");
  }

  // A span that lies within added tokens, such as <sep>, is the model's to read.
  #releaseOwnTokens(vocabulary) {
    const tokens = covered(this.text, vocabulary.findAdded(this.text), "copy");
    const own = pattern("span").spans(this.mask).filter((span) => !pattern("unmasked").isIn(tokens.slice(...span)));
    this.mask = edited(this.mask, own.map((span) => [...span, this.text.slice(...span)]));
  }
}

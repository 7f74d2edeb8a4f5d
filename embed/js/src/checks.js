// Signs that a translation is wrong, which need no reference and no second model.
import { changedNumbers } from "./numbers.js";
import { RULES, lower, pattern } from "./rules.js";
import { countSentences } from "./splitting.js";

const LIMITS = RULES.checks;

export class Checker {
  #codec; #target; #usual;

  /** A leading tag may name another `target` than the codec's. What is usual holds for the default languages only. */
  constructor(codec, target) {
    const { usual, source_lang: from, target_lang: to } = codec.manifest;
    this.#codec = codec;
    this.#target = target;
    this.#usual = usual && codec.sourceLang === from && target === to ? { length_spread: 1, ...usual } : LIMITS.unmeasured;
  }

  /** Return what is wrong with an output, and the source's numbers that it changed. */
  check(source, output) {
    const [sourceWords, words] = [source, output.text].map((text) => pattern("letters").texts(text));
    const tokens = output.ids.length + 1, score = output.score * tokens ** (this.#codec.manifest.search.length_penalty - 1);
    // A short output gets more room, since one doubtful token weighs more in it.
    const margin = LIMITS.score.margin + LIMITS.score.shortMargin / Math.sqrt(tokens);
    const numbers = output.truncated ? [] : changedNumbers(source, output.text);
    const signs = {
      low_score: score < LIMITS.score.factor * this.#usual.score - margin,
      repetition: loops(sourceWords, words),
      length_mismatch: this.#hasWrongLength(source, output),
      number_changed: numbers.length > 0,
      not_translated: this.#isCopy(sourceWords, words, score),
    };
    return { faults: Object.keys(signs).filter((code) => signs[code]), numbers };
  }

  // As in Gale and Church's alignment, the variance of a length grows with it.
  #hasWrongLength(source, { text, truncated }) {
    const expected = this.#usual.length_ratio * lengthOf(source), found = lengthOf(text);
    if (truncated && found < expected) return false;
    const { share, deviations, characters } = found > expected ? LIMITS.longer : LIMITS.shorter;
    const room = share * expected + deviations * Math.sqrt(expected) + characters;
    if (Math.abs(found - expected) > room * this.#usual.length_spread) return true;
    if (found >= LIMITS.fewerSentences * expected) return false;
    return countSentences(text, this.#target ?? "en") < countSentences(source, this.#codec.sourceLang ?? "en");
  }

  // Names are meant to be copied, so only ordinary words count. A title is taken for a name if it has a rare word, or
  // if the model was very sure.
  #isCopy(sourceWords, words, score) {
    const inLowerCase = sourceWords.filter((word) => pattern("inLowerCase").isIn(word)), isTitle = !inLowerCase.length;
    const capitalized = (isTitle ? sourceWords : sourceWords.slice(0, 1)).filter((word) => pattern("capitalized").isIn(word));
    const ordinary = [...inLowerCase, ...capitalized].map(lower), written = new Set(words.map(lower));
    const copied = ordinary.filter((word) => written.has(word));
    const share = [...copied.join("")].length / [...ordinary.join("")].length;
    if (copied.length < LIMITS.copied.words || share < LIMITS.copied.share) return false;
    const isSure = score > LIMITS.copied.nameScore * this.#usual.score;
    return !isTitle || (!isSure && ordinary.every((word) => this.#codec.source.encode(word).length === 1));
  }
}

// Count characters, and a Chinese, Japanese or Korean one as several.
const lengthOf = (text) => [...text].length + LIMITS.wideLetter * pattern("wideLetter").spans(text).length;

function loops(sourceWords, words) {
  const { least, share, timesSource } = LIMITS.repeats, repeats = countRepeats(words);
  return repeats >= Math.max(least, share * words.length) && repeats >= least + timesSource * countRepeats(sourceWords.map(lower));
}

// Count the runs of a few words that have come before.
function countRepeats(words) {
  const size = LIMITS.repeats.words, runs = words.slice(size - 1).map((_, n) => words.slice(n, n + size).join(" "));
  return runs.length - new Set(runs).size;
}

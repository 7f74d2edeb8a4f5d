// What a model's vocabulary cannot spell.
import { RULES, pattern } from "./rules.js";

export class Spelling {
  #vocabulary; #byWords; #isLost = new Map();

  constructor(vocabulary, kind) {
    this.#vocabulary = vocabulary;
    this.#byWords = kind === "words";
  }

  lostWords(mask) {
    if (this.#byWords) return pattern("spacedWord").spans(mask).filter((word) => this.#loses(mask.slice(...word)));
    const isLost = (text) => this.#hasLostCharacter(text) && this.#loses(text);
    const words = this.#hasLostCharacter(mask) ? pattern("word").all(mask) : [];
    return words.filter(([word, lookalike]) => !lookalike && isLost(mask.slice(...word))).map(([word]) => word);
  }

  /** Give the model a plain quote or dash in place of one that it lacks. */
  respelled(character) {
    return this.#hasLostCharacter(character) ? RULES.lookalikes[character] : character;
  }

  #hasLostCharacter(text) {
    for (const character of text) {
      if (!this.#isLost.has(character)) this.#isLost.set(character, this.#loses(character));
      if (this.#isLost.get(character)) return true;
    }
    return false;
  }

  // Whether the model would read less than `text` says, or something else.
  #loses(text) {
    if (pattern("neverLost").isIn(text)) return false;
    let ids;
    try {
      ids = this.#vocabulary.encode(text);
    } catch {
      return true; // a word list without an unknown id
    }
    const read = this.#vocabulary.decode(ids, false);
    const isChanged = pattern("meaningfulForm").spans(text).some((form) => !read.includes(text.slice(...form)));
    return ids.includes(this.#vocabulary.unknown) || !pattern("nonSpace").isIn(read) || isChanged;
  }
}

// SentencePiece's normalization, by the model's own table.
import { Trie, endOfCharacter } from "./trie.js";

export const MARK = "\u2581"; // stands for a space

const encoder = new TextEncoder(), decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export class Normalizer {
  #settings; #table; #symbols;

  /** `symbols` are the user-defined ones, which are not normalized. */
  constructor(settings, symbols = new Trie([])) {
    this.#settings = settings;
    this.#table = settings.table.length ? new Replacements(settings.table) : null;
    this.#symbols = symbols;
  }

  apply(given) {
    const { squeezes, marksStart, marksSpaces } = this.#settings, space = marksSpaces ? MARK : " ";
    const text = given.replace(/\p{Surrogate}/gu, "\ufffd"), parts = [];
    if (!text) return "";
    let skipsSpaces = squeezes;
    for (let at = 0; at < text.length; ) {
      const [end, replaced] = this.#next(text, at);
      const part = skipsSpaces ? replaced.replace(/^ +/, "") : replaced;
      if (part) {
        parts.push(part);
        skipsSpaces = squeezes && part.endsWith(" ");
      }
      at = end;
    }
    const marked = (marksStart ? space : "") + parts.join("").replaceAll(" ", space);
    let length = marked.length;
    while (squeezes && marked[length - 1] === space) --length;
    return marked.slice(0, length);
  }

  // Where the symbol, the rule or the character at `at` ends, and what it becomes.
  #next(text, at) {
    const symbolEnd = this.#symbols.longestAt(text, at);
    if (symbolEnd > at) return [symbolEnd, text.slice(at, symbolEnd)];
    const end = endOfCharacter(text, at);
    return this.#table?.longestAt(text, at) ?? [end, text.slice(at, end)];
  }
}

// The normalization table: a double-array trie over UTF-8, then the replacements, each ended by NUL.
class Replacements {
  #units; #texts;
  #bytes = new Uint8Array(4); // of one character

  constructor(bytes) {
    const { buffer } = Uint8Array.from(bytes);
    const [size] = new Uint32Array(buffer, 0, 1);
    this.#units = new Uint32Array(buffer, 4, size / 4);
    this.#texts = new Uint8Array(buffer, 4 + size);
  }

  /** Where the longest rule that matches at `start` ends, and its replacement; or null. */
  longestAt(text, start) {
    const units = this.#units, offset = (unit) => (unit >>> 10) << ((unit & 512) >>> 6);
    let matchEnd = start, replacement = 0, node = offset(units[0]);
    search: for (let at = start; at < text.length && text[at] !== "\0"; ) {
      const end = endOfCharacter(text, at);
      const { written } = encoder.encodeInto(text.slice(at, end), this.#bytes);
      let unit = 0;
      for (let i = 0; i < written; ++i) {
        unit = units[(node ^= this.#bytes[i])];
        if ((unit & 0x800000ff) !== this.#bytes[i]) break search;
        node ^= offset(unit);
      }
      if (unit & 256) {
        matchEnd = end;
        replacement = units[node] & 0x7fffffff;
      }
      at = end;
    }
    if (matchEnd === start) return null;
    return [matchEnd, decoder.decode(this.#texts.subarray(replacement, this.#texts.indexOf(0, replacement)))];
  }
}

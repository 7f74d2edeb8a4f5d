// SentencePiece's Unigram model: the Viterbi search for the pieces with the best sum of scores.
// Sums are rounded to 32 bits as in SentencePiece, since that decides between near ties.
import { NORMAL, USER_DEFINED } from "./schema.js";
import { Trie, endOfCharacter } from "./trie.js";

const UNKNOWN_PENALTY = 10;
const LARGEST_SUM = 100_000; // past this, the sums start again from zero to keep their precision

export class Unigram {
  #scores; #unknownScore;

  constructor(pieces) {
    const normal = pieces.filter(({ kind }) => kind === NORMAL);
    const symbols = pieces.filter(({ kind }) => kind === USER_DEFINED);
    const bonus = (text) => Math.fround(0.1 * (new TextEncoder().encode(text).length - 1));
    this.#scores = new Trie([
      ...normal.map(({ text, score }) => [text, score]),
      ...symbols.map(({ text }) => [text, bonus(text)]),
    ]);
    const lowest = normal.reduce((least, { score }) => Math.min(least, score), 0);
    this.#unknownScore = Math.fround(lowest - UNKNOWN_PENALTY);
  }

  /** Divides a normalized text into pieces, and single characters that the model lacks. */
  split(text) {
    // For each position, the best path that ends there: its sum, and where its last piece starts.
    const sums = new Float32Array(text.length + 1), starts = new Int32Array(text.length + 1).fill(-1);
    let furthest = 0;
    for (let start = 0; start < text.length; start = endOfCharacter(text, start)) {
      if (Math.abs(sums[start]) > LARGEST_SUM) {
        const offset = sums[start];
        for (let at = start; at <= furthest; ++at) sums[at] -= offset;
      }
      const next = endOfCharacter(text, start);
      let isKnown = false;
      const extend = (end, score) => {
        const sum = Math.fround(sums[start] + score);
        if (starts[end] < 0 || sum > sums[end]) {
          sums[end] = sum;
          starts[end] = start;
        }
        furthest = Math.max(furthest, end);
        isKnown ||= end === next;
      };
      this.#scores.forEachAt(text, start, extend);
      if (!isKnown) extend(next, this.#unknownScore);
    }
    const pieces = [];
    for (let end = text.length; end > 0; end = starts[end]) pieces.push(text.slice(starts[end], end));
    return pieces.reverse();
  }
}

// SentencePiece's BPE model. It merges the two neighbours that make the best-scored piece, the leftmost first.
import { NORMAL, UNUSED } from "./schema.js";
import { endOfCharacter } from "./trie.js";

export class Bpe {
  #pieces; #symbols;
  #neighbours = new Set(); // each two characters that stand together in some piece

  /** `symbols` are the user-defined ones, which are neither split nor merged. */
  constructor(pieces, symbols) {
    const merged = pieces.filter(({ kind }) => kind === NORMAL || kind === UNUSED);
    this.#pieces = new Map(merged.map((piece) => [piece.text, piece]));
    this.#symbols = symbols;
    for (const { text } of merged) {
      const characters = [...text];
      for (let at = 1; at < characters.length; ++at) this.#neighbours.add(characters[at - 1] + characters[at]);
    }
  }

  /** Divides a normalized text into pieces, and single characters that the model lacks. */
  split(text) {
    // No merge can join two stretches, so each has a small queue of its own.
    const pieces = [];
    let stretch = [];
    const endStretch = () => {
      for (const piece of this.#merged(stretch)) pieces.push(piece);
      stretch = [];
    };
    for (let at = 0, end; at < text.length; at = end) {
      end = this.#symbols.longestAt(text, at);
      if (end > at) {
        endStretch();
        pieces.push(text.slice(at, end));
      } else {
        end = endOfCharacter(text, at);
        const character = text.slice(at, end);
        if (stretch.length && !this.#neighbours.has(stretch.at(-1) + character)) endStretch();
        stretch.push(character);
      }
    }
    endStretch();
    return pieces;
  }

  // A merge joins a part to the one on its left, and leaves "" in its place.
  #merged(parts) {
    const previous = parts.map((_, at) => at - 1), next = parts.map((_, at) => at + 1);
    const queue = new Heap((a, b) => a.score > b.score || (a.score === b.score && a.left < b.left));
    const halvesOfUnused = new Map();
    const offer = (left, right) => {
      const piece = left >= 0 && right < parts.length && this.#pieces.get(parts[left] + parts[right]);
      if (!piece) return;
      queue.push({ left, right, score: piece.score, text: piece.text });
      if (piece.kind === UNUSED) halvesOfUnused.set(piece.text, [parts[left], parts[right]]);
    };
    for (let at = 1; at < parts.length; ++at) offer(at - 1, at);
    while (queue.size) {
      const { left, right, text } = queue.pop();
      const isStale = !parts[left] || !parts[right] || parts[left].length + parts[right].length !== text.length;
      if (isStale) continue;
      parts[left] = text;
      parts[right] = "";
      next[left] = next[right];
      if (next[left] < parts.length) previous[next[left]] = left;
      offer(previous[left], left);
      offer(left, next[left]);
    }
    const usable = (part) => halvesOfUnused.get(part)?.flatMap(usable) ?? part;
    return parts.filter(Boolean).flatMap(usable);
  }
}

class Heap {
  #items = []; #precedes;

  constructor(precedes) {
    this.#precedes = precedes;
  }

  get size() {
    return this.#items.length;
  }

  push(item) {
    const items = this.#items;
    let at = items.length;
    for (; at > 0 && this.#precedes(item, items[(at - 1) >> 1]); at = (at - 1) >> 1) items[at] = items[(at - 1) >> 1];
    items[at] = item;
  }

  pop() {
    const items = this.#items, [first] = items, last = items.pop();
    let at = 0;
    for (let child = 1; child < items.length; child = 2 * at + 1) {
      if (child + 1 < items.length && this.#precedes(items[child + 1], items[child])) ++child;
      if (!this.#precedes(items[child], last)) break;
      items[at] = items[child];
      at = child;
    }
    if (items.length) items[at] = last;
    return first;
  }
}

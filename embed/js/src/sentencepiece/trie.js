// Values by their texts, for finding all the texts that begin at one place of a longer one.
export class Trie {
  #children = new Map(); // a node's number, by its parent's number and one UTF-16 code unit
  #values = [undefined];

  constructor(entries) {
    for (const [text, value] of entries) {
      let node = 0;
      for (let at = 0; at < text.length; ++at) {
        const edge = node * 0x10000 + text.charCodeAt(at);
        if (!this.#children.has(edge)) this.#children.set(edge, this.#values.push(undefined) - 1);
        node = this.#children.get(edge);
      }
      this.#values[node] = value;
    }
  }

  /** Calls `visit(end, value)` for each text that begins at `start`, the shortest first. */
  forEachAt(text, start, visit) {
    for (let at = start, node = 0; at < text.length; ) {
      node = this.#children.get(node * 0x10000 + text.charCodeAt(at++));
      if (node === undefined) return;
      if (this.#values[node] !== undefined) visit(at, this.#values[node]);
    }
  }

  /** Where the longest text that begins at `start` ends, or `start` if there is none. */
  longestAt(text, start) {
    let longest = start;
    this.forEachAt(text, start, (end) => (longest = end));
    return longest;
  }
}

export const endOfCharacter = (text, at) => at + (text.codePointAt(at) > 0xffff ? 2 : 1);

// A message is copied in one go, which holds the event loop. So a call's texts and results cross in parts.
const CHARACTERS_IN_A_PART = 131_072;
const ITEM_COST = 64; // so that a part of empty texts is bounded too

/** Gathers strings, and calls `send` with each part that is full. What has not been sent is in `rest`. */
export class Parts {
  rest = [];
  #send;
  #size = 0;

  constructor(send) {
    this.#send = send;
  }

  /** Return whether a part was sent to make room for `text`. */
  add(text) {
    const isFull = this.#size >= CHARACTERS_IN_A_PART;
    if (isFull) {
      this.#send(this.rest.splice(0));
      this.#size = 0;
    }
    this.rest.push(text);
    this.#size += text.length + ITEM_COST;
    return isFull;
  }
}

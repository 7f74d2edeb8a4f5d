// A SentencePiece model, which gives the pieces and the text that SentencePiece's own library does.
// @huggingface/tokenizers only approximates its normalization, its ties and its unknown characters.
import { Bpe } from "./sentencepiece/bpe.js";
import { MARK, Normalizer } from "./sentencepiece/normalizer.js";
import { BPE, BYTE, NORMAL, UNIGRAM, UNKNOWN, USER_DEFINED, readModel } from "./sentencepiece/schema.js";
import { Trie } from "./sentencepiece/trie.js";
import { Unigram } from "./sentencepiece/unigram.js";

const encoder = new TextEncoder(), decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export class SentencePiece {
  #settings; #normalizer; #denormalizer; #model; #kinds; #hasBytes; #unknown;

  constructor(bytes) {
    const { pieces, trainer, normalizer, denormalizer } = readModel(bytes);
    if (![UNIGRAM, BPE].includes(trainer.kind) || trainer.marksEnds) {
      throw new Error("this kind of SentencePiece model cannot be read from JavaScript");
    }
    const symbols = new Trie(pieces.filter(({ kind }) => kind === USER_DEFINED).map(({ text }) => [text, true]));
    this.pieces = pieces.map(({ text }) => text);
    this.#settings = normalizer;
    this.#normalizer = new Normalizer(normalizer, symbols);
    this.#denormalizer = denormalizer && new Normalizer(denormalizer);
    this.#model = trainer.kind === UNIGRAM ? new Unigram(pieces) : new Bpe(pieces, symbols);
    this.#kinds = new Map(pieces.map(({ text, kind }) => [text, kind]));
    this.#hasBytes = pieces.some(({ kind }) => kind === BYTE);
    this.#unknown = pieces.find(({ kind }) => kind === UNKNOWN).text;
  }

  /** The pieces of a text. A run of characters that the model lacks is one: the unknown piece, or else itself. */
  encode(text, { spellUnknown = false } = {}) {
    const pieces = [];
    let followsUnknown = false;
    for (const piece of this.#model.split(this.#normalizer.apply(text))) {
      const kind = this.#kinds.get(piece), isKnown = kind === NORMAL || kind === USER_DEFINED;
      if (isKnown) pieces.push(piece);
      else if (this.#hasBytes) pieces.push(...Array.from(encoder.encode(piece), bytePiece));
      else if (!followsUnknown) pieces.push(spellUnknown ? piece : this.#unknown);
      else if (spellUnknown) pieces[pieces.length - 1] += piece;
      followsUnknown = !isKnown;
    }
    return pieces;
  }

  /** A piece that the model lacks, such as an added token, is passed on as it is. */
  decode(pieces) {
    const { squeezes, marksStart } = this.#settings;
    let text = "", bytes = [], dropsMark = squeezes || marksStart;
    for (const piece of pieces) {
      const kind = this.#kinds.get(piece);
      if (kind === BYTE) {
        bytes.push(parseInt(piece.slice(3, 5), 16));
        continue;
      }
      if (bytes.length) text += spell(Uint8Array.from(bytes));
      bytes = [];
      const opens = dropsMark && !text && piece.startsWith(MARK);
      text += kind === undefined ? piece : piece.slice(opens ? 1 : 0).replaceAll(MARK, " ");
      dropsMark &&= squeezes; // without squeezing, only the first mark was added
    }
    text += spell(Uint8Array.from(bytes));
    return this.#denormalizer?.apply(text) ?? text;
  }
}

// SentencePiece gives U+FFFD for each byte of a broken character, where TextDecoder gives one for all.
function spell(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const [character] = decoder.decode(bytes.subarray(at, at + 4)), own = encoder.encode(character);
    at += own.every((byte, i) => byte === bytes[at + i]) ? own.length : 1;
    text += character;
  }
  return text;
}

const bytePiece = (byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`;

// A SentencePiece model, on the Unigram and BPE models of @huggingface/tokenizers.
// That library only approximates SentencePiece's normalization, so the model's own table is used.
import { Tokenizer } from "@huggingface/tokenizers";
import protobuf from "protobufjs/light.js";

const NORMAL = 1, UNKNOWN = 2, USER_DEFINED = 4, BYTE = 6;
const UNIGRAM = 1, BPE = 2;
const MARK = "\u2581";

const field = (id, type, usual) => ({ id, type, options: { default: usual } });
const schema = protobuf.Root.fromJSON({
  nested: {
    Piece: { fields: { text: field(1, "string"), score: field(2, "float"), kind: field(3, "int32", NORMAL) } },
    Trainer: { fields: { kind: field(3, "int32", UNIGRAM), marksEnds: field(24, "bool") } },
    Normalizer: {
      fields: {
        table: field(2, "bytes"),
        marksStart: field(3, "bool", true),
        squeezes: field(4, "bool", true),
      },
    },
    Model: {
      fields: {
        pieces: { id: 1, type: "Piece", rule: "repeated" },
        trainer: field(2, "Trainer"),
        normalizer: field(3, "Normalizer"),
      },
    },
  },
}).nested;

export class SentencePiece {
  #normalizer; #table; #model; #ordinary; #hasBytes;

  constructor(bytes) {
    const given = schema.Model.decode(bytes), { pieces } = given;
    const trainer = given.trainer ?? schema.Trainer.create(), normalizer = given.normalizer ?? schema.Normalizer.create();
    if (![UNIGRAM, BPE].includes(trainer.kind) || trainer.marksEnds) {
      throw new Error("this kind of SentencePiece model cannot be read from JavaScript");
    }
    this.pieces = pieces.map(({ text }) => text);
    this.#normalizer = normalizer;
    this.#table = normalizer.table.length ? new Replacements(normalizer.table) : null;
    this.#hasBytes = pieces.some(({ kind }) => kind === BYTE);
    // Only these may come from text.
    const usable = pieces.filter(({ kind }) => kind === NORMAL || kind === USER_DEFINED);
    this.#ordinary = new Set(usable.map(({ text }) => text));
    const unknown = { text: `\0${pieces.find(({ kind }) => kind === UNKNOWN).text}`, score: 0 };
    const model = trainer.kind === UNIGRAM ? unigram(usable, unknown) : bpe(usable, unknown);
    const parts = { normalizer: null, pre_tokenizer: null, post_processor: null, decoder: null, added_tokens: [] };
    this.#model = new Tokenizer({ ...parts, model }, {}).model;
  }

  /** The pieces of a text. A run of characters that the model lacks is one piece. */
  encode(text) {
    let plain = this.#table ? this.#table.apply(text) : text;
    if (this.#normalizer.squeezes) plain = plain.replace(/ +/g, " ").replace(/^ | $/g, "");
    if (!plain) return [];
    const marked = (this.#normalizer.marksStart ? MARK : "") + plain.replaceAll(" ", MARK);
    const pieces = [];
    for (const piece of this.#model.encode([marked])) {
      if (this.#ordinary.has(piece)) pieces.push(piece);
      else if (this.#hasBytes) pieces.push(...Array.from(new TextEncoder().encode(piece), bytePiece));
      else if (pieces.length && !this.#ordinary.has(pieces.at(-1))) pieces[pieces.length - 1] += piece;
      else pieces.push(piece);
    }
    return pieces;
  }

  decode(pieces) {
    const { squeezes, marksStart } = this.#normalizer, bytes = [];
    for (const [place, piece] of pieces.entries()) {
      const byte = this.#hasBytes && /^<0x([0-9A-F]{2})>$/.exec(piece);
      const opens = (squeezes ? !bytes.length : marksStart && !place) && piece.startsWith(MARK);
      const text = piece.slice(opens ? 1 : 0).replaceAll(MARK, " ");
      bytes.push(...(byte ? [parseInt(byte[1], 16)] : new TextEncoder().encode(text)));
    }
    return spell(Uint8Array.from(bytes));
  }
}

// SentencePiece gives U+FFFD for each byte of a broken character, where TextDecoder gives one for all.
function spell(bytes) {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true }), encoder = new TextEncoder();
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const [character] = decoder.decode(bytes.subarray(at, at + 4)), own = encoder.encode(character);
    at += own.every((byte, i) => byte === bytes[at + i]) ? own.length : 1;
    text += character;
  }
  return text;
}

const bytePiece = (byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`;

function unigram(pieces, unknown) {
  return { type: "Unigram", unk_id: 0, vocab: [unknown, ...pieces].map(({ text, score }) => [text, score]) };
}

// SentencePiece merges the pair that makes the best-scored piece.
function bpe(pieces, unknown) {
  const vocab = Object.fromEntries([unknown, ...pieces].map(({ text }, id) => [text, id]));
  const merges = [...pieces].sort((a, b) => b.score - a.score).flatMap(({ text }) => {
    const characters = [...text];
    const pairs = characters.map((_, at) => [characters.slice(0, at).join(""), characters.slice(at).join("")]);
    return pairs.filter((pair) => pair.every((part) => Object.hasOwn(vocab, part)));
  });
  return { type: "BPE", vocab, merges, unk_token: unknown.text };
}

// The normalization table: a double-array trie over UTF-8, then the replacements, each ended by NUL.
class Replacements {
  #units; #texts;

  constructor(bytes) {
    const { buffer } = Uint8Array.from(bytes);
    const [size] = new Uint32Array(buffer, 0, 1);
    this.#units = new Uint32Array(buffer, 4, size / 4);
    this.#texts = new Uint8Array(buffer, 4 + size);
  }

  apply(text) {
    const bytes = new TextEncoder().encode(text), output = [];
    for (let at = 0; at < bytes.length; ) {
      const [length, start] = this.#longestMatch(bytes, at);
      if (length) output.push(...this.#texts.subarray(start, this.#texts.indexOf(0, start)));
      else output.push(bytes[at]);
      at += length || 1;
    }
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(output));
  }

  #longestMatch(bytes, from) {
    const units = this.#units, offset = (unit) => (unit >>> 10) << ((unit & 512) >>> 6);
    let match = [0, 0];
    for (let at = from, node = offset(units[0]); at < bytes.length && bytes[at]; ++at) {
      const unit = units[(node ^= bytes[at])];
      if ((unit & 0x800000ff) !== bytes[at]) break;
      node ^= offset(unit);
      if (unit & 256) match = [at + 1 - from, units[node] & 0x7fffffff];
    }
    return match;
  }
}

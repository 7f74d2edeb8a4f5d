// Text to ids and back, as docs/bundle.md specifies it.
import { Tokenizer } from "@huggingface/tokenizers";
import { parseJson } from "./bundle.js";
import { RULES } from "./rules.js";
import { SentencePiece } from "./sentencepiece.js";

const FIRST_BYTE_ID = 3;
const BYTE = /^<0x[0-9A-F]{2}>$/;
const SPACE = /[\p{White_Space}\x1c-\x1f]/u; // Python's white space, which is not what trim() removes

// Patterns such as / +$/ would take quadratic time over a long run of spaces.
function trimEnd(text, space = SPACE) {
  let end = text.length;
  while (end && space.test(text[end - 1])) --end;
  return text.slice(0, end);
}

function trimStart(text, space = SPACE) {
  let start = 0;
  while (start < text.length && space.test(text[start])) ++start;
  return text.slice(start);
}

// The same rule as Python's: such a token instructs the model, and is not just one more word.
const isMarkup = ({ special, text }) => special || ["<>", "[]"].includes(text[0] + text.at(-1));

// As in Python's library, a run of byte pieces that is not UTF-8 gives U+FFFD for each of its bytes.
function withoutBrokenBytes(parts) {
  const runs = [[]];
  for (const part of parts) {
    if (BYTE.test(part)) runs.at(-1).push(part);
    else runs.push(part, []);
  }
  return runs.flatMap((run) => {
    if (typeof run === "string") return run;
    try {
      return decodeURIComponent(run.join("").replace(/<0x(..)>/g, "%$1")) || [];
    } catch {
      return "\ufffd".repeat(run.length);
    }
  });
}

// Each kind gives `entries` by id, `split` from text to entries, and `join` back.
const KINDS = {
  async sentencepiece({ file, pieces }, read) {
    const model = new SentencePiece(await read(file));
    if (!pieces) {
      return { entries: model.pieces, split: (text) => model.encode(text), join: (parts) => model.decode(parts) };
    }
    return {
      entries: parseJson(await read(pieces)),
      split: (text) => model.encode(text, { spellUnknown: true }),
      // SentencePiece leaves the word mark on a piece that only the other side's model has.
      join: (parts) => trimStart(trimEnd(model.decode(parts).replaceAll("\u2581", " "), / /), / /),
    };
  },
  async tokenizers({ file }, read) {
    const definition = { ...parseJson(await read(file)), post_processor: null, added_tokens: [] };
    const tokenizer = new Tokenizer(definition, {});
    const hasBytes = definition.model.byte_fallback;
    return {
      entries: tokenizer.model.vocab,
      split: (text) => (text ? tokenizer.tokenize(text) : []),
      join: (parts) => (parts.length ? tokenizer.decoder(hasBytes ? withoutBrokenBytes(parts) : parts) : ""),
    };
  },
  async bytes() {
    const entries = Array.from({ length: FIRST_BYTE_ID + 256 }, (_, id) => id - FIRST_BYTE_ID);
    const toBytes = (part) => (typeof part === "string" ? [...new TextEncoder().encode(part)] : part || 0xff);
    return {
      entries,
      split: (text) => [...new TextEncoder().encode(text)],
      join: (parts) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(parts.flatMap(toBytes))),
    };
  },
  async words({ file }, read) {
    return {
      entries: new TextDecoder().decode(await read(file)).split("\n"),
      split: (text) => text.match(/[^\p{White_Space}\x1c-\x1f]+/gu) ?? [],
      join: (parts) => parts.join(" "),
    };
  },
};

export async function openVocabulary(vocabulary, read) {
  if (!Object.hasOwn(KINDS, vocabulary.kind)) {
    throw new Error("this bundle has no vocabulary that JavaScript reads; run its generate.onnx on ids");
  }
  const { entries, split, join } = await KINDS[vocabulary.kind](vocabulary, read);
  const { unknown_id: unknown, control_ids: controls, added_tokens: added, space_id: space } = vocabulary;
  const addedById = new Map(added.map((token) => [token.id, token]));
  const addedByText = new Map(added.map((token) => [token.text, token]));
  const hidden = new Set([...controls, ...(vocabulary.pieces ? added.filter(isMarkup).map(({ id }) => id) : [])]);
  const ids = new Map(entries.map((entry, id) => [entry, id]).filter(([, id]) => !hidden.has(id)));
  const literals = [...addedByText.keys()].sort((a, b) => b.length - a.length).map((text) => text.replace(/\W/g, "\\$&"));
  const addedTokens = new RegExp(`(${literals.join("|") || "(?!)"})`, "g");

  function idOf(entry) {
    if (!ids.has(entry) && unknown === null) throw new Error("a word is not in the vocabulary, which has no unknown id");
    return ids.get(entry) ?? unknown;
  }

  function encode(text) {
    const parts = text.split(addedTokens); // plain text at the even places
    return parts.flatMap((part, place) => {
      if (place % 2) return addedByText.get(part).id;
      const [before, after] = [parts[place - 1], parts[place + 1]].map((each) => addedByText.get(each));
      let plain = before?.rstrip ? trimStart(part) : part;
      if (after?.lstrip) plain = trimEnd(plain);
      const keepsSpace = after && space !== null && SPACE.test(plain.slice(-1));
      return keepsSpace ? [...split(plain).map(idOf), space] : split(plain).map(idOf);
    });
  }

  function decode(tokenIds, showUnknown) {
    const parts = tokenIds.flatMap((id) => {
      if (id === unknown && vocabulary.kind !== "words") return showUnknown ? "\ufffd" : [];
      if (addedById.has(id)) return addedById.get(id).special ? [] : addedById.get(id).text;
      return controls.includes(id) ? [] : (entries[id] ?? []);
    });
    const cleanUp = (text, spaced) => text.replaceAll(spaced, spaced.trim());
    return (vocabulary.clean_up_spaces ? RULES.cleanedUp : []).reduce(cleanUp, join(parts));
  }

  /** The [start, end, token] of each added token in a text. */
  function findAdded(text) {
    return Array.from(text.matchAll(addedTokens), ({ 0: found, index }) => [index, index + found.length, addedByText.get(found)]);
  }

  return { encode, decode, findAdded, unknown };
}

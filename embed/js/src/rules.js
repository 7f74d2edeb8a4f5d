// The text layer's rules, which Python, C and JavaScript all read from rules.json.
import RULES from "./rules.json" with { type: "json" };

export { RULES };
export const { limits: LIMITS, masks: MASKS } = RULES;

export class Pattern {
  #anywhere; #anchored;

  constructor(source) {
    this.#anywhere = new RegExp(source, "dgu");
    this.#anchored = new RegExp(source, "uy");
  }

  isIn(text) {
    this.#anywhere.lastIndex = 0;
    return this.#anywhere.test(text);
  }

  isAt(text, offset) {
    this.#anchored.lastIndex = offset;
    return this.#anchored.test(text);
  }

  /** Each match is the [start, end] of the whole, and then those of its groups. */
  all(text) {
    this.#anywhere.lastIndex = 0;
    return Array.from(text.matchAll(this.#anywhere), ({ indices }) => [...indices]);
  }

  spans(text) {
    return this.all(text).map(([whole]) => whole);
  }

  texts(text) {
    return text.match(this.#anywhere) ?? [];
  }

  replace(text, change) {
    return text.replace(this.#anywhere, change);
  }
}

function cached(make) {
  const cache = new Map();
  return (key) => cache.get(key) ?? cache.set(key, make(key)).get(key);
}

/** Join a pattern's lines, drop its spaces, and put in the patterns that it names. */
function expanded(source) {
  return [source].flat().join("").replaceAll(" ", "").replace(/<([a-z][A-Za-z0-9]*)>/g, (_, name) => {
    if (name in MASKS) return MASKS[name];
    return name in RULES.characters ? expanded(RULES.characters[name]) : `(?:${expanded(RULES.patterns[name])})`;
  });
}

export const compiled = cached((source) => new Pattern(expanded(source)));
export const pattern = (name) => compiled(`<${name}>`);

/** `language` is a model's code, such as "de" or "deu_Latn". The words are in lower case. */
export const abbreviations = cached((language) => {
  const [code] = language.toLowerCase().split(/[-_]/);
  const lists = Object.entries(RULES.abbreviations).filter(([codes]) => codes.split("|").includes(code));
  return new Set(lists.flatMap(([, lines]) => lines.join(" ").split(" ")));
});

// These change each letter by itself, as all three languages can. `lower` keeps the length.
const single = (changed, letter) => (changed.length === 1 ? changed : letter);
export const lower = (text) => pattern("capital").replace(text, (letter) => single(letter.toLowerCase(), letter));
export const upper = (text) =>
  pattern("small").replace(text, (letter) => RULES.upperCase[letter] ?? single(letter.toUpperCase(), letter));

/** Each edit is [start, end, replacement]. They must not overlap. */
export function edited(text, edits) {
  let result = "", at = 0;
  for (const [start, end, replacement] of edits.toSorted((a, b) => a[0] - b[0] || a[1] - b[1])) {
    result += text.slice(at, start) + replacement;
    at = end;
  }
  return result + text.slice(at);
}

// Text to source ids, and output ids to text. It needs a bundle's manifest and vocabularies, and no ONNX Runtime.
import { chooseLanguage } from "./languages.js";
import { LIMITS, pattern } from "./rules.js";
import { Spelling } from "./spelling.js";
import { openVocabulary } from "./vocabulary.js";

const LONGEST_TAG = 40;

export class Codec {
  /** Open one from what `openBundle` returns. Each call then takes its own, from `forLanguages`. */
  static async open({ manifest, read }) {
    const source = await openVocabulary(manifest.source_vocabulary, read);
    const target = await openVocabulary(manifest.target_vocabulary, read);
    const spelling = new Spelling(source, manifest.source_vocabulary.kind);
    return new Codec(manifest, { source, target, spelling }, manifest.source_lang, manifest.target_lang);
  }

  /** The two languages are in the model's own spelling, or null. */
  constructor(manifest, { source, target, spelling }, sourceLang, targetLang) {
    const table = manifest.language_table;
    this.manifest = manifest;
    this.source = source;
    this.target = target;
    this.spelling = spelling;
    this.sourceLang = sourceLang;
    this.targetLang = targetLang;
    /** Whether a text must begin with its target's tag. */
    this.needsTag = Boolean(table.tag_marks) && !targetLang;
    this.limit = manifest.limits.source_tokens;
    /** The manifest's `special_ids` and `forced_first_id`, with those of the two languages in place. */
    this.special = {
      ...manifest.special_ids,
      forced_first_id: manifest.search.forced_first_id,
      ...(sourceLang && table.source[sourceLang]),
      ...(targetLang && table.target[targetLang]),
    };
  }

  /** Return a codec for a call's languages, or else the bundle's. */
  forLanguages({ sourceLang, targetLang } = {}) {
    const from = chooseLanguage(this.manifest, "source", sourceLang);
    const to = chooseLanguage(this.manifest, "target", targetLang);
    return new Codec(this.manifest, this, from, to);
  }

  /** Check a text. Return the language tag that begins it, or "", and the rest. */
  splitTag(text) {
    if (typeof text !== "string") throw new Error("not a string");
    if (!text.isWellFormed()) throw new Error("not valid Unicode text");
    if (text.length > LIMITS.textBytes) throw new Error("longer than 1,048,576 characters");
    if (!this.manifest.language_table.tag_marks) return ["", text];
    const [opening, closing] = this.manifest.language_table.tag_marks;
    const end = text.slice(0, LONGEST_TAG).indexOf(closing, opening.length);
    const length = text.startsWith(opening) && end >= 0 ? end + closing.length : 0;
    return [text.slice(0, length), text.slice(length)];
  }

  /** Return the model's own code for the target that `tag` names, or this codec's if `tag` is empty. */
  targetOf(tag) {
    if (!tag) return this.targetLang;
    const { target: known, tag_marks: [opening, closing] } = this.manifest.language_table;
    // A tag is one of the model's tokens, so it must have the model's own spelling.
    const code = tag.slice(opening.length, tag.length - closing.length);
    if (!Object.hasOwn(known, code)) throw new Error("unknown language in the tag; manifest.json lists this model's codes");
    return code;
  }

  /** Return a whole source, however long it is. A blank text gives no ids. */
  encode(tag, text) {
    const { language_table: table, prefix } = this.manifest;
    const { before_source: before } = tag ? table.target[this.targetOf(tag)] : this.special;
    if (!pattern("nonSpace").isIn(text) || !this.source.encode(text).length) return [];
    if (this.needsTag && !tag) {
      throw new Error("this bundle is multilingual; give targetLang, or begin the text with a language's tag");
    }
    return [...before, ...this.source.encode(prefix + text), ...this.special.after_source];
  }

  /** Return a source, or refuse it if it is over the limit. */
  fit(ids) {
    if (ids.length > this.limit) throw new Error(`${ids.length} tokens, over this bundle's limit of ${this.limit}`);
    return ids;
  }

  /** Add its text and warnings to the model's output for a source. */
  resultOf(source, output, showUnknown) {
    const text = this.target.decode(output.ids, showUnknown);
    const signs = {
      unknown_source_character: source.includes(this.source.unknown),
      unknown_character: output.ids.includes(this.target.unknown) || text.includes("\ufffd"),
      empty_output: !output.truncated && !pattern("nonSpace").isIn(text),
    };
    return { ...output, text, warnings: Object.keys(signs).filter((code) => signs[code]) };
  }
}

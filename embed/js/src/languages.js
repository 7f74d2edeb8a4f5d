// The languages that a call may name, and the ids that each one sets. See docs/bundle.md.

const LONGEST_CODE = 64;
// It matches the language and script of a well-formed BCP 47 tag, which are never dropped.
const LANGUAGE_AND_SCRIPT = new RegExp(
  [
    "^[a-z]{2,4}(-[a-z]{3})?(-[a-z]{4})?",
    "(?=(-[a-z]{2}|-[0-9]{3})?", // region
    "(-[a-z0-9]{5,8}|-[0-9][a-z0-9]{3})*", // variants
    "(-[a-wyz0-9](-[a-z0-9]{2,8})+)*", // extensions
    "(-x(-[a-z0-9]{1,8})+)?$)",
  ].join(""),
);

/** Return the model's own code for `asked`, or else the side's default. `side` is "source" or "target". */
export function chooseLanguage(manifest, side, asked) {
  const { [side]: known, tag_marks: tagMarks } = manifest.language_table;
  const usual = manifest[`${side}_lang`], count = Object.keys(known).length;
  if ((asked ?? "") === "") {
    const isNeeded = Object.values(known).some((ids) => Object.keys(ids).length);
    if (!usual && isNeeded && !tagMarks) throw new Error(`this bundle is multilingual; give ${side}Lang`);
    return usual;
  }
  if (typeof asked !== "string") throw new TypeError(`${side}Lang must be a string`);
  if (Object.hasOwn(known, asked)) return asked;
  const aliases = manifest.language_aliases ?? {};
  const key = aliasKeys(asked).find((each) => Object.hasOwn(aliases, each));
  const own = key && aliases[key].find((code) => Object.hasOwn(known, code));
  if (own) return own;
  if (count > 1) throw new Error(`unknown ${side} language; manifest.json lists this model's codes`);
  throw new Error(`this bundle's ${side} language is fixed (${usual ?? "unnamed"})`);
}

// The keys under which a code is looked up: "zh_Hans_CN" gives "zh-hans-cn", and then "zh-hans".
function aliasKeys(code) {
  if (code.length > LONGEST_CODE) return [];
  const keys = [code.replaceAll("_", "-").replace(/[A-Z]/g, (letter) => letter.toLowerCase())];
  const kept = LANGUAGE_AND_SCRIPT.exec(keys[0])?.[0];
  if (!kept) return [];
  while (keys.at(-1) !== kept) keys.push(keys.at(-1).replace(/-[^-]*$/, ""));
  return keys;
}

/** Formats 1 to 3 say where a tag goes. Return the table that a newer export would have. */
export function tableOfFormats1To3({ source_lang: from, target_lang: to, languages: tags, special_ids: special }) {
  const table = { source: from ? { [from]: {} } : {}, target: to ? { [to]: {} } : {} };
  for (const [code, id] of Object.entries(tags?.ids ?? {})) {
    if (tags.source_tag === "first") table.source[code] = { before_source: [id] };
    if (tags.source_tag === "last") table.source[code] = { after_source: [special.after_source[0], id] };
    if (tags.target_tag === "forced") table.target[code] = { forced_first_id: id };
    if (tags.target_tag === "start") table.target[code] = { start: id };
    if (tags.target_tag === "source") table.target[code] = { before_source: [...(tags.before_tag ?? []), id] };
  }
  if (tags?.target_tag === "source") table.tag_marks = tags.tag_marks ?? [">>", "<<"];
  return table;
}

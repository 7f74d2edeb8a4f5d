// Where the sentences of a masked text lie. What is left between them is its layout.
import { RULES, abbreviations, lower, pattern } from "./rules.js";

export function* splitSentences(mask, language) {
  for (const [, heading, body] of pattern("paragraph").all(mask)) yield* splitParagraph(mask, heading ?? body, language);
}

export function countSentences(text, language) {
  return [...splitParagraph(text, [0, text.length], language)].filter((part) => trimmed(text, part)).length;
}

function* splitParagraph(mask, [offset, last], language) {
  const text = mask.slice(offset, last);
  let from = offset;
  for (const [[start, end], word, divider] of pattern("stop").all(text)) {
    const isAbbreviation =
      word && (abbreviations(language).has(lower(text.slice(start, end - 1))) || pattern("initials").isAt(text, start));
    if ((isAbbreviation && !pattern("opener").isAt(text, end)) || pattern("goesOn").isAt(text, start)) continue;
    yield [from, offset + (divider ? start : end)];
    from = offset + end;
  }
  yield [from, last];
}

/** Cut at the middle match of the first of `divisions` that has any: commas, say, or else spaces. */
export function halves(mask, [start, end], divisions = RULES.divisions) {
  for (const name of divisions) {
    const cuts = pattern(name).spans(mask.slice(start, end));
    if (!cuts.length) continue;
    const cut = start + cuts[cuts.length >> 1][1];
    return [[start, cut], [cut, end]];
  }
  return null;
}

/** Leave out the spaces and ornaments at its edges. Without a letter, it is no sentence. */
export function trimmed(mask, [start, end]) {
  const text = mask.slice(start, end);
  return pattern("letter").isIn(text) ? pattern("trimmed").spans(text)[0].map((edge) => start + edge) : null;
}

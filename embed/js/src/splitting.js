// Where the sentences of a masked text lie. What is left between them is its layout.
import { RULES, abbreviations, lower, pattern } from "./rules.js";

export function splitSentences(mask, language) {
  return pattern("paragraph").all(mask).flatMap(([, heading, body]) => {
    const [offset, last] = heading ?? body, text = mask.slice(offset, last), sentences = [];
    let from = offset;
    for (const [[start, end], word, divider] of pattern("stop").all(text)) {
      const isAbbreviation =
        word && (abbreviations(language).has(lower(text.slice(start, end - 1))) || pattern("initials").isAt(text, start));
      if ((isAbbreviation && !pattern("opener").isAt(text, end)) || pattern("goesOn").isAt(text, start)) continue;
      sentences.push([from, offset + (divider ? start : end)]);
      from = offset + end;
    }
    return [...sentences, [from, last]];
  });
}

/** Cut at the middle one of a sentence's commas, or else of its spaces or characters. */
export function halves(mask, [start, end]) {
  for (const name of RULES.divisions) {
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

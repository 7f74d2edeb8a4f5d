// Where a text's sentences lie, and how their translations are put back between its white space.

// The platform's rules know no abbreviations, and a model misreads half a sentence.
const ABBREVIATION = /(?<![\p{L}\p{N}'’])(?:\p{Lu}|(?:\p{L}\.)+\p{L}|Mrs?|Ms|Mme|Drs?|Prof|St|Mt|Jr|Sra?|Rev|Gen|Gov|Sen|Lt|Col|Capt|Inc|No|Nr|Fig|vs?|cf|ca)\.$/u;
const LIST_MARKER = /^(?:[-*+•>]|#{1,6}) +/;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\u3000-\u303f\uff00-\uffef]["”’]?$/u;

/** The [start, end] of each sentence that has a letter in it. */
export function findSentences(text) {
  const spans = [];
  let carriesOn = false;
  for (const { segment, index } of new Intl.Segmenter("en", { granularity: "sentence" }).segment(text)) {
    const body = segment.trim().replace(LIST_MARKER, ""), end = index + segment.trimEnd().length;
    if (carriesOn) spans.at(-1)[1] = Math.max(spans.at(-1)[1], end);
    else if (/\p{L}/u.test(body)) spans.push([end - body.length, end]);
    carriesOn = ABBREVIATION.test(body.slice(-24)) && segment.endsWith(" ");
  }
  return spans;
}

export function replaceSentences(text, spans, translations) {
  const parts = translations.map((translation, i) => {
    const gap = text.slice(spans[i][1], spans[i + 1]?.[0]);
    const isInline = spans[i + 1] && /^ *$/.test(gap);
    return translation + (isInline ? (UNSPACED.test(translation.slice(-4)) ? "" : gap || " ") : gap);
  });
  return text.slice(0, spans[0]?.[0]) + parts.join("");
}

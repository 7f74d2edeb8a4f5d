// Where a text's sentences lie, and how their translations are put back between its white space.

// These are the C library's rules. Intl.Segmenter knows no abbreviations, and differs by platform.
const LINE = /(?:(?:[-*+•‣◦·–>]|#{1,6}|\d{1,3}[.)]|\(?[a-z]\)|\[[ x]\]) +){0,4}(\S(?:[^\t\n\v\f\r\x85\u2028\u2029]*\S)?)/dgu;
const STOP = /[。！？｡।॥؟۔։።፧။។]+[”’」』）"»]*|(?<![.!?…])[.!?…]+(?:["'”’»)\]*_]| »)*(?=\s+(?:[^\s\p{Ll}.!?,;:]|[:;]\S))|[.!?](?=(?:\[\d{1,3}\])+(?!\[\d|\s*\p{Ll}))|(?<=[.!?])(?:\[\d{1,3}\])+(?!\[\d|\s*\p{Ll})|(?<=\p{Ll}{2})[.!?](?=\s+\p{Ll}|\p{Lu}\p{Ll}+ )/gu;
const TITLE = /(?<![\p{L}\p{N}'’.])(?:Mrs?|Ms|Mme|Mlle|Messrs|Drs?|Prof|Mt|Sra?|Rev|Hon|Gen|Gov|Sen|Rep|Lt|Col|Capt|Sgt|Hr|Fr|vs?|cf|ca|e\.g|i\.e|z\. ?B|bzw|vgl)\.$/u;
const ABBREVIATION = /(?<![\p{L}\p{N}'’])(?:(?:\p{L}\.)+\p{L}|[\p{Lu}z]|St|Ft|Jr|Inc|Ltd|Co|Corp|Bros|Nos?|Nr|Fig|Vol|Art|Jan|Feb|Aug|Sept?|Oct|Nov|Dec|approx|(?:(?<!I )[Aa]m|[Ii]m|vom|zum|de[mnr]) \d{1,2})\.$/u;
const OPENING = /^(?:I|He|She|It|We|You|They|The|This|That|These|Those|There|Then|An?|My|Our|Your|His|Her|Their|But|And|So|If|In|On|At|As|For|After|Wh(?:at|en|ere|o|y)|How|However|Is|Are|Does|Did|Can|Please|Der|Die|Das|Ich|Er|Es|Wir|Sie)[ ,'’]/;
const HOUR = /\b[ap]\.m\.$/, DAY = /^(?:\p{L}+day|\p{Lu}{2}|\P{Lu})/u;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\u3000-\u303f\uff00-\uffef]["”’]?$/u;

// Whether the full stop that ends `before` is an abbreviation's, and the sentence goes on in `after`.
function carriesOn(before, after) {
  if (HOUR.test(before)) return DAY.test(after);
  return TITLE.test(before) || (ABBREVIATION.test(before) && !OPENING.test(after));
}

/** The [start, end] of each sentence that has a letter in it. */
export function findSentences(text) {
  const spans = [];
  for (const line of text.matchAll(LINE)) {
    const [first, last] = line.indices[1];
    let start = first;
    for (const stop of line[1].matchAll(STOP)) {
      const end = first + stop.index + stop[0].length, after = text.slice(end, last).trimStart();
      const before = text.slice(Math.max(first, end - 24), end);
      if (!after || carriesOn(before, after)) continue;
      spans.push([start, end]);
      start = last - after.length;
    }
    spans.push([start, last]);
  }
  return spans.filter((span) => /\p{L}/u.test(text.slice(...span)));
}

export function replaceSentences(text, spans, translations) {
  const parts = translations.map((translation, i) => {
    const gap = text.slice(spans[i][1], spans[i + 1]?.[0]);
    const isInline = spans[i + 1] && /^ *$/.test(gap);
    return translation + (isInline ? (UNSPACED.test(translation.slice(-4)) ? "" : gap || " ") : gap);
  });
  return text.slice(0, spans[0]?.[0]) + parts.join("");
}

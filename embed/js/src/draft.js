// What the model reads in place of a sentence's spans, and putting the real ones back.
import { MASKS, RULES, edited, lower, pattern, upper } from "./rules.js";

/** One way to give the model a sentence. `forms` holds the kind of stand-in for each of `spans`. */
export class Draft {
  #text; #spans; #accelerator; #inCapitals;

  constructor(text, mask, spans, forms, spelling, { splits, patterns }) {
    this.#text = text;
    this.#accelerator = mask.indexOf(MASKS.accelerator);
    this.#inCapitals = Boolean(patterns) && pattern("inCapitals").isIn(mask);
    const standIns = chooseStandIns(text, mask, spans, forms);
    this.#spans = spans.map((span, n) => ({
      text: text.slice(...span),
      standIn: standIns[n],
      before: pattern("gluedBefore").isAt(mask, span[0]) ? " " : "",
      after: pattern("gluedAfter").isAt(mask, span[1]) ? " " : "",
      keepsOrder: pattern("keepsOrder").isIn(mask.slice(...span)) || pattern("unnumbered").isIn(text.slice(...span)),
    }));
    const edits = this.#spans.map(({ before, standIn, after }, n) => [...spans[n], before + standIn + after]);
    if (this.#accelerator >= 0) edits.push([this.#accelerator, this.#accelerator + 1, ""]);
    // Join wrapped lines, and respell the quotes and dashes that the vocabulary lacks.
    for (const [span, unspacedWrap, spaces, apostrophe] of pattern("untidy").all(mask)) {
      if (unspacedWrap || spaces) {
        if (splits) edits.push([...span, spaces ? " " : ""]);
      } else if (patterns) {
        edits.push([...span, apostrophe ? "'" : spelling.respelled(mask.slice(...span))]);
      }
    }
    const inSentenceCase = () => pattern("toLowerCase").replace(mask, (whole, capitals) => (capitals ? lower(whole) : whole));
    this.given = edited(this.#inCapitals ? inSentenceCase() : mask, edits);
  }

  /** Replace only the stand-ins, with the spaces that were put beside them. A fate is "kept", "lost" or "overtaken". */
  restore(written) {
    const output = this.#inCapitals ? upper(written) : written, candidates = pattern("standIn").spans(output);
    const found = this.#spans.map((span) => {
      const places = candidates.filter((place) => upper(output.slice(...place)) === span.standIn);
      return { ...span, place: places.length === 1 ? places[0] : null };
    });
    const fates = found.map(({ text, place, keepsOrder }, n) => {
      const isInvented = output.includes(text) && !this.given.includes(text) && pattern("syntax").isIn(text);
      if (!place || isInvented) return "lost";
      const overtakes = (later) => later.keepsOrder && later.place && later.place[0] < place[0];
      return keepsOrder && found.slice(n + 1).some(overtakes) ? "overtaken" : "kept";
    });
    const edits = [];
    for (const { text, place, before, after } of found.filter(({ place }) => place).sort((a, b) => a.place[0] - b.place[0])) {
      let [start, end] = place;
      while (before && start > (edits.at(-1)?.[1] ?? 0) && output[start - 1] === " ") --start;
      while (after && output[end] === " ") ++end;
      edits.push([start, end, text]);
    }
    if (this.#accelerator >= 0) edits.push(this.#accelerating(output));
    return { text: edited(output, edits), fates };
  }

  // The mark goes before the same letter, or else the first, or else at the end, as in "(&F)".
  #accelerating(output) {
    const [mark, key = ""] = this.#text.slice(this.#accelerator);
    const letters = pattern("acceleratorKey").all(output).map(([, letter]) => letter).filter(Boolean);
    const chosen = letters.find((letter) => lower(output.slice(...letter)) === lower(key)) ?? letters[0];
    if (chosen) return [chosen[0], chosen[0], mark];
    const [[end]] = pattern("labelEnd").spans(output);
    return [end, end, `(${mark}${upper(key)})`];
  }
}

// A stand-in occurs nowhere else in its sentence.
function chooseStandIns(text, mask, spans, forms) {
  const taken = new Set(["", ...(spans.length ? pattern("standIn").texts(mask).map(upper) : [])]);
  return spans.map((span, n) => {
    const kind = RULES.standIns[pattern("holdsNumber").isIn(text.slice(...span)) ? "number" : "usual"][forms[n]];
    let standIn = "";
    for (let number = 1; taken.has(standIn); ++number) standIn = kind.replace("{}", number);
    taken.add(standIn);
    return standIn;
  });
}

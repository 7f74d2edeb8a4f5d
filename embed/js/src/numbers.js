// Comparing the numbers of a text and its translation by value, with their units.
import { RULES, compiled, lower, pattern } from "./rules.js";

// Its digits in ASCII, without separators or leading zeros.
function valueOf(number) {
  const digits = Array.from(number, (each) => RULES.digits.findIndex((alike) => alike.includes(each)));
  return digits.filter((digit) => digit >= 0).join("").replace(/^0+/, "");
}

// 1.5 million is 150万, or 1,500,000, so only the digits before the zeros are compared.
const significant = (number) => valueOf(number).replace(/(?<!0)0+$/, "");
const onOtherClock = (hour) => String(Number(hour) <= 12 ? Number(hour) + 12 : Number(hour) - 12);
const unitsIn = (quantity) => (pattern("unit").isIn(quantity) ? RULES.units.filter((unit) => pattern(unit).isIn(quantity)) : []);

function quantitiesIn(text) {
  return pattern("quantity").all(text).map(([whole, number, scale]) => ({
    whole: text.slice(...whole),
    number: text.slice(...number),
    isScaled: Boolean(scale),
    isTime: pattern("hour").isAt(text, number[0]),
  }));
}

/** List the source's numbers whose value, currency or unit the output has changed or lost. */
export function changedNumbers(source, output) {
  const quantities = quantitiesIn(source);
  if (!quantities.length) return [];
  const values = new Set(["digits", "numberInAnyForm"].flatMap((form) => pattern(form).texts(output)).map(valueOf));
  const written = quantitiesIn(output);
  const hasNewUnit = written.flatMap(({ whole }) => unitsIn(whole)).some((unit) => !pattern(unit).isIn(source));

  // Zeros come and go, as in 9:00 and 9 o'clock. A small number may be spelled out.
  const isSpelled = (value) => value in RULES.numerals && compiled(`<unitStart> (?:${RULES.numerals[value]})`).isIn(lower(output));
  const has = (value) => !value || values.has(value) || isSpelled(value);

  // A time, a date or a decimal is compared part by part, so its separators may change.
  function hasValue({ number, isScaled, isTime }) {
    const [first, ...rest] = pattern("number").texts(number).map(valueOf);
    if ((has(first) || (isTime && first.length <= 2 && has(onOtherClock(first)))) && rest.every(has)) return true;
    if (written.some((other) => (isScaled || other.isScaled) && significant(other.number) === significant(number))) return true;
    return !values.size && pattern("otherNumeral").isIn(output);
  }

  // We may lack the target's word for a unit, so only a new one, or a lost sign, counts.
  function changesUnit({ whole }) {
    const kept = unitsIn(whole).map((unit) => pattern(unit).isIn(output));
    return (!kept.includes(true) && pattern("currencySign").isIn(whole)) || (hasNewUnit && kept.includes(false));
  }

  return quantities.filter((each) => !hasValue(each) || changesUnit(each)).map(({ number }) => number);
}

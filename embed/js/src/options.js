// Checking a caller's options, as far as that needs no bundle.
const MOST_THREADS = 1024;
const PENDING_CALLS = 65_536;

export function openOptions(options) {
  const { threads, maxPendingCalls = PENDING_CALLS } = known(options, ["threads", "maxPendingCalls"]);
  if (threads !== undefined) within("threads", threads, MOST_THREADS);
  within("maxPendingCalls", maxPendingCalls, Number.MAX_SAFE_INTEGER);
  return { threads, maxPendingCalls };
}

/** Return a copy, in which a list to protect holds only regular expressions. */
export function translateOptions(options) {
  const names = ["beams", "maxNewTokens", "sourceLang", "targetLang", "raw", "protect", "checks", "signal"];
  const copy = known(options, names);
  const { raw, protect, checks, signal } = copy;
  if (raw && (protect || checks)) throw new TypeError("raw cannot be used with protect or checks");
  if (signal != null && !(signal instanceof AbortSignal)) throw new TypeError("signal must be an AbortSignal");
  if (Array.isArray(protect)) copy.protect = protect.map(asGlobalPattern);
  else if (typeof (protect ?? false) !== "boolean") throw new TypeError("protect is true, false or a list of patterns");
  return copy;
}

export function within(name, value, most) {
  if (!Number.isInteger(value) || value < 1 || value > most) throw new RangeError(`${name} must be from 1 to ${most}`);
  return value;
}

function known(options, names) {
  if (typeof options !== "object" || options === null) throw new TypeError("give the options as an object");
  const unknown = Object.keys(options).find((name) => !names.includes(name));
  if (unknown) throw new TypeError(`${unknown} is not an option; they are ${names.join(", ")}`);
  return Object.fromEntries(names.map((name) => [name, options[name]]));
}

function asGlobalPattern(pattern) {
  const flags = pattern instanceof RegExp ? pattern.flags.replace(/[gy]/g, "") : "u";
  return new RegExp(pattern, `${flags}g`);
}

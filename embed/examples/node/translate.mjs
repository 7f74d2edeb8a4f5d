// npm install koffi && node translate.mjs BUNDLE "Where is the station?"
import { promisify } from "node:util";
import koffi from "koffi";

const library = koffi.load("libseqport.so");
const open = library.func("void* seqport_open(const char*, void*, _Out_ void**)");
const translate = library.func(
  "void* seqport_translate(void*, const char**, size_t, void*, _Out_ void**)",
);
const textOf = library.func("const char* seqport_results_text(void*, size_t)");
const warningsOf = library.func("const char* seqport_results_warnings(void*, size_t)");
const isTruncated = library.func("int seqport_results_truncated(void*, size_t)");
const messageOf = library.func("const char* seqport_error_message(void*)");
const freeResults = library.func("void seqport_results_free(void*)");
const freeError = library.func("void seqport_error_free(void*)");
const close = library.func("void seqport_close(void*)");

function check(error) {
  if (!error) return;
  const message = messageOf(error);
  freeError(error);
  throw new Error(message);
}

const [bundle, ...texts] = process.argv.slice(2);
const [translator, results] = [[null], [null]];
try {
  check(open(bundle, null, translator));
  // On a worker thread, so that the event loop goes on.
  check(await promisify(translate.async)(translator[0], texts, texts.length, null, results));
  for (const index of texts.keys()) {
    console.log(textOf(results[0], index));
    const warnings = warningsOf(results[0], index);
    if (warnings) console.error(`warning: ${warnings}`);
    if (isTruncated(results[0], index)) console.error("warning: truncated");
  }
} finally {
  freeResults(results[0]);
  close(translator[0]);
}

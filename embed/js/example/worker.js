// The translator lives in this Web Worker, so that loading and decoding never hold the page.
// It sends one message once it has opened the bundle, and then one for each text. A failure is `{ error }`.
import * as runtime from "onnxruntime-web/wasm";
import { Translator } from "seqport";

const report = (promise) => promise.then(postMessage, (error) => postMessage({ error: error.message }));

runtime.env.wasm.wasmPaths = { wasm: new URL("ort-wasm-simd-threaded.wasm", import.meta.url) };
// More threads would need headers that a static host may not send.
const opening = Translator.open(new URL("bundle", import.meta.url), runtime, { threads: 1 });
report(opening.then(() => ({})));

async function translate(text) {
  const translator = await opening;
  const [result] = await translator.translate([text]);
  return result;
}

onmessage = ({ data }) => report(translate(data));

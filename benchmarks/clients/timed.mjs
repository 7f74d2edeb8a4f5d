// node timed.mjs BUNDLE THREADS: standard input is a JSON list of calls, each a list of lines. It makes the calls one
// after another, and prints their seconds as a JSON list.
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";
import { Translator } from "../../embed/js/src/index.js";

const [bundle, threads] = process.argv.slice(2);
const runtime = createRequire(new URL("../../embed/js/package.json", import.meta.url))("onnxruntime-node");
const calls = await json(process.stdin);
const translator = await Translator.open(bundle, runtime, { threads: Number(threads) });

const seconds = [];
for (const lines of calls) {
  const began = performance.now();
  await translator.translate(lines);
  seconds.push((performance.now() - began) / 1000);
}
console.log(JSON.stringify(seconds));
await translator.close();

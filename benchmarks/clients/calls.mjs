// node calls.mjs BUNDLE LINES_FILE THREADS: what the npm package costs for one call of all the lines, and for as many
// simultaneous calls of one line. Each round prints the processor seconds of all threads, and the longest time for
// which the event loop was held. The first round's hold includes opening the bundle.
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { Translator } from "../../embed/js/src/index.js";

const ROUNDS = 3;

const [bundle, linesFile, threads] = process.argv.slice(2);
if (!threads) {
  console.error("usage: node calls.mjs BUNDLE LINES_FILE THREADS");
  process.exit(2);
}
const runtime = createRequire(new URL("../../embed/js/package.json", import.meta.url))("onnxruntime-node");
const lines = (await readFile(linesFile, "utf8")).replace(/\r?\n$/, "").split(/\r?\n/);

async function processorSeconds(action) {
  const before = process.cpuUsage();
  await action();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1e6;
}

const delay = monitorEventLoopDelay({ resolution: 5 });
delay.enable();
const translator = await Translator.open(bundle, runtime, { threads: Number(threads) });
const oneCall = () => translator.translate(lines);
const manyCalls = () => Promise.all(lines.map((line) => translator.translate([line])));

await oneCall();
for (let round = 0; round < ROUNDS; ++round) {
  const seconds = { one_call: await processorSeconds(oneCall), many_calls: await processorSeconds(manyCalls) };
  console.log(JSON.stringify({ ...seconds, longest_hold_ms: delay.max / 1e6 }));
  delay.reset();
}
await translator.close();

// node scripted.js BUNDLE: the text layer with a model of the test's choosing. Each line of standard input is
// {text, outputs, protect}, where `outputs` pairs each source's ids with those to write for it.
import { createInterface } from "node:readline";
import { openBundle } from "../src/bundle.js";
import { Codec } from "../src/codec.js";
import { translateText } from "../src/document.js";

const codec = await Codec.open(await openBundle(process.argv[2]));
for await (const line of createInterface({ input: process.stdin })) {
  const { text, outputs, protect = [] } = JSON.parse(line), read = [];
  const written = new Map(outputs.map(([source, output]) => [`${source}`, output.slice(0, -1)]));
  const model = async (source) => {
    read.push(source);
    return { ids: written.get(`${source}`) ?? [], score: -1, truncated: false };
  };
  const patterns = protect ? protect.map((source) => new RegExp(source, "gu")) : null;
  const result = await translateText(text, codec, model, { raw: false, splits: true, patterns });
  console.log(JSON.stringify({ read, text: result.text, warnings: result.warnings.join(" ") }));
}

// node scripted.js BUNDLE: the text layer with a model of the test's choosing. Each line of standard input is
// {text, outputs, protect}, where `outputs` pairs each number of beams and source with the ids to write, and a score.
import { createInterface } from "node:readline";
import { openBundle } from "../src/bundle.js";
import { Codec } from "../src/codec.js";
import { translateText } from "../src/document.js";

const codec = await Codec.open(await openBundle(process.argv[2]));
for await (const line of createInterface({ input: process.stdin })) {
  const { text, outputs, protect = [] } = JSON.parse(line), read = [];
  const written = new Map(outputs.map(([search, output]) => [`${search}`, output]));
  const model = async (source, beams) => {
    read.push([beams, source]);
    const [ids, score] = written.get(`${[beams, source]}`) ?? [[], 0];
    const { forced_last_id: forced, max_new_tokens: most } = codec.manifest.search;
    return { ids: ids.slice(0, -1), score, truncated: forced !== null && ids.length === most };
  };
  const patterns = protect ? protect.map((source) => new RegExp(source, "gu")) : null;
  const result = await translateText(text, codec, model, { beams: codec.manifest.search.beams, splits: true, checks: true, patterns });
  console.log(JSON.stringify({ read, text: result.text, warnings: result.warnings.join(" ") }));
}

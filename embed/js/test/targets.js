// Reads {bundle, calls} from standard input, where a call is [text, options]. Makes the calls at once, and writes
// each one's token ids, or its error's message.
import { json } from "node:stream/consumers";
import * as runtime from "onnxruntime-node";
import { Translator } from "seqport";

const { bundle, calls } = await json(process.stdin);
const translator = await Translator.open(bundle, runtime);
const answers = calls.map(([text, options]) =>
  translator.translate([text], options).then(([{ tokenIds }]) => tokenIds, String),
);
console.log(JSON.stringify(await Promise.all(answers)));

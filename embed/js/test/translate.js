// Reads {bundle, texts, options} from standard input. Writes the results, or the error's message.
import { json } from "node:stream/consumers";
import * as runtime from "onnxruntime-node";
import { Translator } from "seqport";

const { bundle, texts, options } = /** @type {any} */ (await json(process.stdin));
try {
  const translator = await Translator.open(bundle, runtime);
  await translator.selfTest();
  console.log(JSON.stringify(await translator.translate(texts, options)));
  await translator.close();
  await translator.close(); // which does no harm
} catch (error) {
  console.log(JSON.stringify(String(error)));
}

// node languages.js BUNDLE: reads a JSON list of [sourceLang, targetLang, text], and prints what the codec makes of
// each, or its error's message.
import { json } from "node:stream/consumers";
import { openBundle } from "../src/bundle.js";
import { Codec } from "../src/codec.js";

const usual = await Codec.open(await openBundle(process.argv[2]));

function answer([sourceLang, targetLang, whole]) {
  try {
    const codec = usual.forLanguages({ sourceLang, targetLang });
    const [tag, text] = codec.splitTag(whole);
    return {
      source_lang: codec.sourceLang,
      target_lang: codec.targetOf(tag),
      source_ids: codec.encode(tag, text),
      start: codec.special.start,
      forced_first_id: codec.special.forced_first_id,
    };
  } catch (error) {
    return error.message;
  }
}

console.log(JSON.stringify((await json(process.stdin)).map(answer)));

// Reads { folder, vocabulary, texts, ids } as JSON, and writes each text's ids and each list's text.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { openVocabulary } from "../src/vocabulary.js";

const { folder, vocabulary, texts, ids } = await json(process.stdin);
const { encode, decode } = await openVocabulary(vocabulary, (name) => readFile(join(folder, name)));
console.log(JSON.stringify({ ids: texts.map((text) => encode(text)), texts: ids.map((each) => decode(each, true)) }));

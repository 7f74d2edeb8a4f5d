// Writes the sentences of each line of standard input, as JSON.
import { text } from "node:stream/consumers";
import { findSentences } from "../src/sentences.js";

const lines = (await text(process.stdin)).split("\n");
console.log(JSON.stringify(lines.map((line) => findSentences(line).map((span) => line.slice(...span)))));

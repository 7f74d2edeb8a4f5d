// Simultaneous calls. $BUNDLE is the default model, and $CASES is a JSON list of {text, options, expected}, where
// `expected` is Python's translation.
import assert from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { after, test } from "node:test";
import * as runtime from "onnxruntime-node";
import { Translator } from "seqport";
import { Engine } from "#engine";
import { openBundle } from "../src/bundle.js";
import { Codec } from "../src/codec.js";
import { translateText } from "../src/document.js";
import { pacer } from "../src/pacing.js";

const { BUNDLE } = process.env;
const CASES = JSON.parse(process.env.CASES);
const [FIRST] = CASES;
const QUICK = { raw: true, beams: 1, maxNewTokens: 2 };
const copies = (count) => Array(count).fill("I like tea.");
const LARGE = "I like tea and my sister is at home. ".repeat(2000);
const open = (options) => Translator.open(BUNDLE, runtime, { threads: 1, ...options });
const textOf = async (translator, { text, options }) => (await translator.translate([text], options))[0].text;

const shared = await open();
after(() => shared.close());

// A worker cannot import a wrapped runtime, so this translator's runs are on this thread, where `watch` sees them.
async function openWatched(watch) {
  const create = async (...parameters) => {
    const session = await runtime.InferenceSession.create(...parameters);
    const run = session.run.bind(session);
    return Object.assign(session, { run: (feed) => watch(feed, () => run(feed), parameters[1]) });
  };
  const warned = once(process, "warning");
  const translator = await Translator.open(BUNDLE, { ...runtime, InferenceSession: { create } }, { threads: 1 });
  assert.match((await warned)[0].message, /will block the event loop/);
  return translator;
}

test("calls with mixed options get what they get alone, beside calls that fail", async () => {
  const tooLong = assert.rejects(shared.translate(["Go.", "word ".repeat(2000)], { raw: true }), /input 2: .* limit/);
  const badOption = assert.rejects(shared.translate(["Go."], { beams: 65 }), RangeError);
  const texts = await Promise.all(CASES.map((each) => textOf(shared, each)));
  assert.deepEqual(texts, CASES.map(({ expected }) => expected));
  await Promise.all([tooLong, badOption]);
});

test("the event loop turns during a single run", async () => {
  let turns = 0;
  let next;
  const count = () => (next = setImmediate(() => count(++turns)));
  count();
  await shared.translate(["My sister is at home, and I like tea."], { raw: true, beams: 64 });
  clearImmediate(next);
  assert.ok(turns > 1000, `${turns} turns`);
});

test("a short call overtakes a large one, which its signal then rejects", async () => {
  const controller = new AbortController();
  const reason = new Error("no longer wanted");
  const large = shared.translate(copies(20_000), { ...QUICK, signal: controller.signal });
  await shared.translate(["Go."], QUICK);
  assert.equal(await textOf(shared, FIRST), FIRST.expected);
  controller.abort(reason);
  const nextTurn = new Promise(setImmediate);
  assert.equal(await Promise.race([large.catch((error) => error), nextTurn]), reason);
  await assert.rejects(shared.translate(["Go."], { signal: controller.signal }), reason);
  assert.equal(await textOf(shared, FIRST), FIRST.expected);
});

test("a short call is done while a large text is still being masked", async () => {
  const controller = new AbortController();
  const rows = [];
  const translator = await openWatched((feed, run) => (rows.push(feed.source_ids.dims[0]), run()));
  const large = translator.translate([`${LARGE}See https://example.com.`], { protect: true, signal: controller.signal });
  await translator.translate(["Go."], QUICK);
  controller.abort();
  await assert.rejects(large, { name: "AbortError" });
  await translator.close();
  assert.deepEqual(rows, [1]);
});

test("an abort stops a large text between two passes of masking, and between its sentences", async () => {
  const codec = await Codec.open(await openBundle(BUNDLE));
  // A step is a pass for one of the caller's patterns, or a row for the model. The first step aborts, if `aborts`.
  const countSteps = async (text, ownPatterns, aborts) => {
    const controller = new AbortController();
    let steps = 0;
    const step = () => ++steps && aborts && controller.abort();
    const patterns = Array(ownPatterns).fill({ [Symbol.matchAll]: () => (step(), []) });
    const model = async () => (step(), { ids: [], score: 0, truncated: false });
    const done = translateText(text, codec, model, { beams: 1, splits: true, patterns, pace: pacer(controller.signal) });
    await (aborts ? assert.rejects(done, { name: "AbortError" }) : done);
    return steps;
  };
  assert.equal(await countSteps(LARGE, 2, true), 1);
  const oneSentence = LARGE.replaceAll(".", ",");
  for (const text of [LARGE, oneSentence]) assert.ok(2 * (await countSteps(text, 0, true)) < (await countSteps(text, 0, false)));
});

test("a round's lightest batch runs first", async () => {
  const rows = [];
  const translator = await openWatched((feed, run) => (rows.push(feed.source_ids.dims[0]), run()));
  await Promise.all([translator.translate(copies(32), QUICK), translator.translate(["Go."], QUICK)]);
  assert.deepEqual(rows, [1, 32]);
  await translator.close();
});

test("many texts and their results cross to the worker and back over many turns", async () => {
  const [[worker], engine] = await Promise.all([once(process, "worker"), Engine.open(BUNDLE, runtime, 1)]);
  const [sendingTurns, takingTurns] = [new Set(), new Set()];
  let turn = 0;
  let next;
  const count = () => (next = setImmediate(() => count(++turn)));
  const post = worker.postMessage.bind(worker);
  worker.postMessage = (message) => (sendingTurns.add(turn), post(message));
  count();
  const request = { texts: Array(10_000).fill(" "), options: {} };
  await engine.translate(request, new AbortController().signal, () => takingTurns.add(turn)).finally(() => clearImmediate(next));
  assert.ok(sendingTurns.size >= 5 && takingTurns.size >= 5, `${sendingTurns.size} and ${takingTurns.size} turns`);
  await engine.close();
});

test("a call in parts keeps its order and numbering, though the caller changes its list or aborts another", async () => {
  const blanks = Array(5000).fill("");
  const controller = new AbortController();
  const aborted = shared.translate(blanks, { signal: controller.signal });
  const texts = [FIRST.text, ...blanks, FIRST.text];
  const results = shared.translate(texts, FIRST.options);
  texts.fill("Go.").length = 1;
  controller.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  assert.deepEqual((await results).map(({ text }) => text), [FIRST.expected, ...blanks, FIRST.expected]);
  await assert.rejects(shared.translate([...blanks, "\ud800"]), /input 5001: not valid Unicode/);
});

test("calls that share a signal put one listener on it, and remove it", async () => {
  const { signal } = new AbortController();
  const calls = copies(20).map((text) => shared.translate([text], { ...QUICK, signal }));
  assert.equal(getEventListeners(signal, "abort").length, 1);
  await Promise.all(calls);
  assert.equal(getEventListeners(signal, "abort").length, 0);
});

test("96 calls take three runs, on the threads asked for", async () => {
  const runs = [];
  const translator = await openWatched((feed, run, { intraOpNumThreads: threads }) => {
    runs.push({ rows: feed.source_ids.dims[0], threads });
    return run();
  });
  await Promise.all(copies(96).map((text) => translator.translate([text], QUICK)));
  assert.deepEqual(runs, Array(3).fill({ rows: 32, threads: 1 }));
  await translator.close();
});

test("no run begins for a call that was aborted or has failed", async () => {
  const controller = new AbortController();
  const rows = [];
  const translator = await openWatched((feed, run) => {
    rows.push(feed.source_ids.dims[0]);
    controller.abort();
    return run();
  });
  await assert.rejects(translator.translate(copies(600), { ...QUICK, signal: controller.signal }), { name: "AbortError" });
  await assert.rejects(translator.translate([...copies(99), "\ud800"], QUICK), /input 100: not valid Unicode/);
  await translator.translate(["Go."], QUICK);
  assert.deepEqual(rows, [32, 1]);
  await translator.close();
});

test("a row that fails a run, or gets no score, fails only its own call", async () => {
  const translator = await openWatched(async ({ source_ids: { dims: [rows, length] } }, run) => {
    if (length > 100) throw new Error("out of memory");
    const outputs = await run();
    if (length > 50) outputs.scores.data[0] = NaN; // the longest row is the first
    assert.ok(length <= 50 || rows > 1);
    return outputs;
  });
  const translate = (words) => translator.translate(["I ".repeat(words)], FIRST.options);
  const failures = [assert.rejects(translate(120), /out of memory/)];
  const neighbours = Array.from({ length: 7 }, () => textOf(translator, FIRST));
  assert.deepEqual(await Promise.all(neighbours), Array(7).fill(FIRST.expected));
  failures.push(assert.rejects(translate(60), /not a finite number/));
  assert.equal(await textOf(translator, FIRST), FIRST.expected);
  await Promise.all(failures);
  await translator.close();
});

test("a full queue refuses a call, and close rejects those that are pending", async () => {
  const translator = await open({ maxPendingCalls: 1 });
  await translator.translate(["Go."], QUICK);
  const pending = assert.rejects(translator.translate(copies(5000), QUICK), /the translator is closed/);
  await assert.rejects(translator.translate(["Go."]), { code: "SEQPORT_QUEUE_FULL" });
  await Promise.all([translator.close(), pending]);
  await assert.rejects(translator.translate(["Go."]), /the translator is closed/);
});

test("a worker that dies rejects pending and later calls", async () => {
  const [[worker], translator] = await Promise.all([once(process, "worker"), open()]);
  worker.terminate();
  await assert.rejects(translator.translate(copies(5000), QUICK), /worker stopped/);
  await assert.rejects(translator.translate(["Go."]), /worker stopped/);
  await translator.close();
});

test("bad input is named", async () => {
  await assert.rejects(open({ threads: 0 }), /threads must be from 1 to/);
  await assert.rejects(open({ workers: 2 }), /workers is not an option/);
  await assert.rejects(Translator.open(`${BUNDLE}/absent`, runtime), { code: "ENOENT" });
  await assert.rejects(shared.translate(["Go.", () => {}]), /input 2: not a string/);
  await assert.rejects(shared.translate(["Go."], { signal: 1 }), /signal must be an AbortSignal/);
});

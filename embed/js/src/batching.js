// Sharing runs of the model between calls.
//
// Work goes in rounds. Each call gives a round at most one batch of its rows, so a short call never waits for all of a
// large one. The round's rows are then batched by length, whichever calls they belong to, and the lightest batch runs
// first.
import { nextTurn } from "./pacing.js";

const BATCH_HYPOTHESES = 32;
const BATCH_TOKENS = 1536;

export class Batcher {
  #run;
  #waiting = new Map(); // each call's rows, by its signal
  #rounds = null;

  /** `run(rows)` promises an output for each row. */
  constructor(run) {
    this.#run = run;
  }

  /** Promise the output for a row, which has `source`, `beams` and `limit`. All rows of a call have one `signal`. */
  generate(row, signal) {
    if (!this.#waiting.has(signal)) this.#waiting.set(signal, []);
    this.#rounds ??= this.#runRounds();
    return new Promise((resolve, reject) => this.#waiting.get(signal).push({ ...row, signal, resolve, reject }));
  }

  /** Resolve once no row is waiting or running. */
  async idle() {
    await this.#rounds;
  }

  async #runRounds() {
    await nextTurn();
    while (this.#waiting.size) {
      for (const batch of this.#takeRound()) {
        await this.#runBatch(batch);
        await nextTurn();
      }
    }
    this.#rounds = null;
  }

  #takeRound() {
    const round = [], batches = [];
    for (const [signal, rows] of this.#waiting) {
      if (signal.aborted) rows.splice(0).forEach(({ reject }) => reject(signal.reason));
      else round.push(...takeBatch(rows.sort(inBatchOrder)));
      if (!rows.length) this.#waiting.delete(signal);
    }
    round.sort(inBatchOrder);
    while (round.length) batches.push(takeBatch(round));
    return batches.sort((a, b) => weightOf(a) - weightOf(b));
  }

  async #runBatch(batch) {
    const rows = [];
    for (const row of batch) {
      if (row.signal.aborted) row.reject(row.signal.reason);
      else rows.push(row);
    }
    if (!rows.length) return;
    try {
      const outputs = await this.#run(rows);
      rows.forEach(({ resolve }, n) => resolve(outputs[n]));
    } catch (error) {
      if (rows.length === 1) return rows[0].reject(error);
      // Halves need less memory, and they confine the failure to the rows that cause it.
      await this.#runBatch(rows.splice(0, rows.length >> 1));
      await this.#runBatch(rows);
    }
  }
}

// Batches are taken from the end. Retries have more beams, so they wait there until they can run together.
const inBatchOrder = (a, b) => b.beams - a.beams || a.limit - b.limit || a.source.length - b.source.length;

const weightOf = (batch) => batch.length * batch[0].beams * batch[0].source.length;

function takeBatch(sorted) {
  const batch = [sorted.pop()];
  const [{ source: longest, beams, limit }] = batch;
  const size = Math.floor(Math.min(BATCH_HYPOTHESES / beams, BATCH_TOKENS / longest.length));
  const canJoin = (row) => row?.beams === beams && row.limit === limit;
  while (batch.length < size && canJoin(sorted.at(-1))) batch.push(sorted.pop());
  return batch;
}

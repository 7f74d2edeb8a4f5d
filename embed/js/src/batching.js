// One call's searches. Sources that wait together, and are of like length, share a run of generate.onnx.
const BATCH_HYPOTHESES = 32, BATCH_TOKENS = 1536;

export class Batcher {
  #run; #waiting = []; #isRunning = false;

  /** `run(sources, beams)` promises an output for each. */
  constructor(run) {
    this.#run = run;
  }

  generate(source, beams) {
    if (!this.#isRunning) setTimeout(() => this.#drain());
    this.#isRunning = true;
    return new Promise((resolve, reject) => this.#waiting.push({ source, beams, resolve, reject }));
  }

  /** Drop what has not begun, once the call has failed. */
  stop() {
    this.#run = null;
  }

  async #drain() {
    const waiting = this.#waiting.sort((a, b) => a.beams - b.beams || a.source.length - b.source.length);
    this.#waiting = [];
    while (waiting.length && this.#run) {
      const { source: longest, beams } = waiting.at(-1), batch = [waiting.pop()];
      const size = Math.min(BATCH_HYPOTHESES / beams, BATCH_TOKENS / longest.length);
      while (batch.length + 1 <= size && waiting.at(-1)?.beams === beams) batch.push(waiting.pop());
      try {
        (await this.#run(batch.map(({ source }) => source), beams)).forEach((output, row) => batch[row].resolve(output));
      } catch (error) {
        batch.forEach(({ reject }) => reject(error));
      }
    }
    this.#isRunning = this.#waiting.length > 0;
    if (this.#isRunning) setTimeout(() => this.#drain());
  }
}

// One call's searches. Sources that wait together, and are of like length, share a run of generate.onnx.
const BATCH_HYPOTHESES = 32, BATCH_TOKENS = 1536;

export class Batcher {
  #run; #beams; #waiting = []; #isRunning = false;

  /** `run(sources)` promises an output for each. */
  constructor(run, beams) {
    this.#run = run;
    this.#beams = beams;
  }

  generate(source) {
    if (!this.#isRunning) setTimeout(() => this.#drain());
    this.#isRunning = true;
    return new Promise((resolve, reject) => this.#waiting.push({ source, resolve, reject }));
  }

  /** Drop what has not begun, once the call has failed. */
  stop() {
    this.#run = null;
  }

  async #drain() {
    const waiting = this.#waiting.sort((a, b) => a.source.length - b.source.length);
    this.#waiting = [];
    while (waiting.length && this.#run) {
      const size = Math.min(BATCH_HYPOTHESES / this.#beams, BATCH_TOKENS / waiting.at(-1).source.length);
      const batch = waiting.splice(-Math.max(1, Math.floor(size))).reverse();
      try {
        (await this.#run(batch.map(({ source }) => source))).forEach((output, row) => batch[row].resolve(output));
      } catch (error) {
        batch.forEach(({ reject }) => reject(error));
      }
    }
    this.#isRunning = this.#waiting.length > 0;
    if (this.#isRunning) setTimeout(() => this.#drain());
  }
}

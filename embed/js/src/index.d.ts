export interface SearchOptions {
  /** 1 is greedy. This and `maxNewTokens` default to the bundle's. */
  beams?: number;
  maxNewTokens?: number;
  /** For a multilingual bundle. One of format 3 cannot change a target that is a forced or start id. */
  sourceLang?: string;
  targetLang?: string;
  /** Give the model each text whole, and leave out its unknown tokens. */
  raw?: boolean;
  /**
   * Placeholders, tags, addresses and symbols are copied if the bundle translates. A list adds patterns of your own,
   * `true` protects in any bundle, and `false` in none.
   */
  protect?: boolean | (RegExp | string)[];
  /** Try a doubtful sentence again, and flag it if it stays so. It is on if the bundle translates. */
  checks?: boolean;
  /** Aborting it rejects the call at once with the signal's reason, and drops the work that has not begun. */
  signal?: AbortSignal;
}

export interface OpenOptions {
  /**
   * The threads that decode. The default is the cores available in Node, and onnxruntime-web's own in a browser.
   * onnxruntime-web takes the number that it is first opened with on a thread.
   */
  threads?: number;
  /** While this many calls are pending, another rejects with the `code` "SEQPORT_QUEUE_FULL". The default is 65,536. */
  maxPendingCalls?: number;
}

/** docs/text.md says what each means. */
export type Warning =
  | "unknown_source_character"
  | "unknown_character"
  | "empty_output"
  | "low_score"
  | "repetition"
  | "length_mismatch"
  | "number_changed"
  | "copied_word"
  | "not_translated"
  | "translated_around"
  | "divided";

export interface Result {
  text: string;
  /** Without the start and end ids. */
  tokenIds: number[];
  score: number;
  /** Whether the output met the length limit. */
  truncated: boolean;
  warnings: Warning[];
}

export class Translator {
  /**
   * Verify a bundle's files, and load it. In Node all the work is done on a worker thread, which keeps the process
   * alive only while a call is pending. In a browser it is done on the calling thread, so open it in a Web Worker.
   * @param bundle a folder in Node, or a URL
   * @param runtime the module `onnxruntime-node` or `onnxruntime-web`
   */
  static open(bundle: string | URL, runtime: object, options?: OpenOptions): Promise<Translator>;
  /** Simultaneous calls share batches, and one's failure does not affect another. */
  translate(texts: string[], options?: SearchOptions): Promise<Result[]>;
  /** Run the cases of the bundle's selftest.json. It rejects if one fails. */
  selfTest(): Promise<void>;
  /** Reject the pending calls, and free the model and its threads. */
  close(): Promise<void>;
}

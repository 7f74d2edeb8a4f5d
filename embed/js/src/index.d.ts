export interface SearchOptions {
  /** 1 is greedy. This and `maxNewTokens` default to the bundle's. */
  beams?: number;
  maxNewTokens?: number;
  /** For a bundle whose language tags go in the source. */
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
   * Verify a bundle's files, and load it.
   * @param bundle a folder in Node, or a URL
   * @param runtime the module `onnxruntime-node` or `onnxruntime-web`
   */
  static open(bundle: string | URL, runtime: object): Promise<Translator>;
  translate(texts: string[], options?: SearchOptions): Promise<Result[]>;
  /** Run the cases of the bundle's selftest.json. It rejects if one fails. */
  selfTest(): Promise<void>;
  close(): Promise<void>;
}

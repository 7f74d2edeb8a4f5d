// The bundle's graph of the whole search, on ONNX Runtime: a batch of source ids in, output ids out.
const BY_ROW = "generate_by_row.onnx";
const ERRORS_ONLY = 3; // a log severity

export class Model {
  #manifest; #runtime; #session;

  /** Open one from what `openBundle` returns. If `threads` is undefined, the runtime chooses. */
  static async open({ manifest, read }, runtime, threads) {
    if (manifest.int8_form === "low-latency") throw new Error("JavaScript cannot run int8's low-latency form; export this bundle again");
    const isByRow = Object.hasOwn(manifest.files, BY_ROW);
    const [graph, data] = await Promise.all([read(isByRow ? BY_ROW : "generate.onnx"), read("weights.bin")]);
    const options = { externalData: [{ path: "weights.bin", data }] };
    if (!isByRow) {
      detachDefaults(graph);
      options.logSeverityLevel = ERRORS_ONLY; // it would warn that the defaults are unused
    }
    if (threads) {
      options.intraOpNumThreads = threads;
      if (runtime.env.versions.web) runtime.env.wasm.numThreads = threads;
    }
    const model = new Model();
    model.#manifest = manifest;
    model.#runtime = runtime;
    model.#session = await runtime.InferenceSession.create(graph, options);
    return model;
  }

  /** Whether a row may have its own start id and forced first id. In format 3 they are constants of the graph. */
  get isByRow() {
    return this.#session.inputNames.includes("start_ids");
  }

  /** Each row has `source`, `start` and `forcedFirst`, and all have the same `beams` and `limit`. */
  async run(rows) {
    const { token_ids: tokens, lengths, scores } = await this.#session.run(this.#feed(rows));
    const isEndForced = this.#manifest.search.forced_last_id !== null;
    return rows.map(({ limit }, row) => {
      const start = row * tokens.dims[1];
      const length = Number(lengths.data[row]);
      const ids = Array.from(tokens.data.slice(start, start + length), Number);
      return { ids, score: scores.data[row], truncated: length >= (isEndForced ? limit - 1 : limit) };
    });
  }

  close() {
    return this.#session.release();
  }

  #feed(rows) {
    const { Tensor } = this.#runtime;
    const { pad } = this.#manifest.special_ids;
    const shape = [rows.length, Math.max(...rows.map(({ source }) => source.length))];
    const padded = rows.flatMap(({ source }) => [...source, ...Array(shape[1] - source.length).fill(pad)]);
    const integers = (values, dims) => new Tensor("int64", BigInt64Array.from(values, (id) => BigInt(id ?? 0)), dims);
    const inputs = {
      source_ids: integers(padded, shape),
      source_mask: new Tensor("bool", Uint8Array.from(padded, (id) => id !== pad), shape),
      beams: integers([rows[0].beams]),
      max_new_tokens: integers([rows[0].limit]),
      start_ids: integers(rows.map(({ start }) => start)),
      forced_first_ids: integers(rows.map(({ forcedFirst }) => forcedFirst)),
    };
    return Object.fromEntries(this.#session.inputNames.map((name) => [name, inputs[name]]));
  }
}

// Format 3 has only generate.onnx, and ONNX Runtime's JavaScript bindings cannot feed its inputs that have defaults.
// A default is an initializer with the input's name, so this puts those two names in upper case, in place.
function detachDefaults(graph) {
  const bytes = new TextDecoder("latin1").decode(graph); // one character for each byte
  for (const name of ["beams", "max_new_tokens"]) {
    // The first fields of a TensorProto: dims [1], data_type INT64, and the tag and length of its name.
    const header = String.fromCharCode(0x08, 1, 0x10, 7, 0x42, name.length);
    const offset = bytes.indexOf(header + name);
    if (offset < 0 || offset !== bytes.lastIndexOf(header + name)) {
      throw new Error(`generate.onnx does not have exactly one default for ${name}; export this bundle again`);
    }
    graph.set(new TextEncoder().encode(name.toUpperCase()), offset + header.length);
  }
}

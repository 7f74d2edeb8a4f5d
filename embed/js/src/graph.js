// ONNX Runtime's JavaScript bindings cannot feed an input that has a default: Node's ignores it.
import protobuf from "protobufjs/light.js";

const MODEL_GRAPH = 7, GRAPH_INITIALIZER = 5, TENSOR_NAME = 8; // fields of onnx.proto
const BYTES = 2; // the wire type of a string or a message

/** Return an ONNX model without these inputs' defaults, so that they can be fed. */
export function withoutDefaults(model, names) {
  const isNamed = (tensor) =>
    fieldsOf(tensor).some(({ id, body }) => id === TENSOR_NAME && names.includes(new TextDecoder().decode(body)));
  const edited = (graph) => join(fieldsOf(graph).filter(({ id, body }) => id !== GRAPH_INITIALIZER || !isNamed(body)));
  return join(
    fieldsOf(model).map((field) =>
      field.id === MODEL_GRAPH
        ? { whole: protobuf.Writer.create().uint32((MODEL_GRAPH << 3) | BYTES).bytes(edited(field.body)).finish() }
        : field,
    ),
  );
}

function fieldsOf(message) {
  const reader = protobuf.Reader.create(message), fields = [];
  while (reader.pos < reader.len) {
    const start = reader.pos, tag = reader.uint32();
    const body = (tag & 7) === BYTES ? reader.bytes() : reader.skipType(tag & 7);
    fields.push({ id: tag >>> 3, body, whole: message.subarray(start, reader.pos) });
  }
  return fields;
}

function join(fields) {
  const message = new Uint8Array(fields.reduce((size, { whole }) => size + whole.length, 0));
  fields.reduce((at, { whole }) => (message.set(whole, at), at + whole.length), 0);
  return message;
}

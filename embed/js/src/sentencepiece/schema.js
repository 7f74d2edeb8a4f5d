// The fields of a SentencePiece model's file that encoding and decoding need.
import protobuf from "protobufjs/light.js";

export const NORMAL = 1, UNKNOWN = 2, USER_DEFINED = 4, UNUSED = 5, BYTE = 6;
export const UNIGRAM = 1, BPE = 2;

const field = (id, type, usual) => ({ id, type, options: { default: usual } });
const schema = protobuf.Root.fromJSON({
  nested: {
    Piece: { fields: { text: field(1, "string"), score: field(2, "float"), kind: field(3, "int32", NORMAL) } },
    Trainer: { fields: { kind: field(3, "int32", UNIGRAM), marksEnds: field(24, "bool") } },
    Normalizer: {
      fields: {
        table: field(2, "bytes"),
        marksStart: field(3, "bool", true),
        squeezes: field(4, "bool", true),
        marksSpaces: field(5, "bool", true),
      },
    },
    Model: {
      fields: {
        pieces: { id: 1, type: "Piece", rule: "repeated" },
        trainer: field(2, "Trainer"),
        normalizer: field(3, "Normalizer"),
        denormalizer: field(5, "Normalizer"),
      },
    },
  },
}).nested;

export function readModel(bytes) {
  const { pieces, trainer, normalizer, denormalizer } = schema.Model.decode(bytes);
  return {
    pieces,
    trainer: trainer ?? schema.Trainer.create(),
    normalizer: normalizer ?? schema.Normalizer.create(),
    denormalizer: denormalizer?.table.length ? denormalizer : null,
  };
}

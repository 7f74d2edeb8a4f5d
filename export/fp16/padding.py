"""Rewrite: the generator gets a multiple of 8 outputs, which tensor cores and vector loads need.

The added ids have fp16's lowest value as their bias, so no search ever sees them.
"""

import numpy as np
import onnx_ir as ir

from seqport.export.builder import array_of, beside, first_input

_MULTIPLE = 8


def half_generator(decoder: ir.Graph) -> ir.Node | None:
    """Return the Gemm that gives the logits, unless it has to run in fp32 or they are capped."""
    [last] = [value.producer() for value in decoder.outputs if value.name == "logits"]
    return first_input(last).producer() if last and last.op_type == "Cast" else None


def pad_vocabulary(encoder: ir.Graph, decoder: ir.Graph) -> None:
    """Embedding tables that equal the generator's are padded too, so that it is stored once."""
    if (generator := half_generator(decoder)) is None:
        return
    assert generator.attributes.get_int("transB"), "its weight lies as an embedding table does"
    table = array_of(generator.inputs[1])
    if not (spare := -len(table) % _MULTIPLE):
        return
    padded = np.pad(table, [(0, spare), (0, 0)])
    for value in *encoder.initializers.values(), *decoder.initializers.values():
        is_table = all(node is generator or node.op_type == "Gather" for node in value.consumers())
        if is_table and np.array_equal(array_of(value), table):
            value.const_value = ir.Tensor(padded, name=value.name)
            value.shape = ir.Shape(padded.shape)
    generator.resize_inputs(3)
    given = generator.inputs[2]
    bias = np.zeros(len(table), np.float16) if given is None else array_of(given)
    masked = np.pad(bias, (0, spare), constant_values=np.finfo(np.float16).min)
    generator.replace_input_with(2, beside(generator).constant(masked, "bias"))
    for value in generator.outputs[0], decoder.outputs[0]:
        value.shape = ir.Shape(["hypotheses", len(padded)])

"""Store part of a network in 8 bits, in which it runs faster."""

import onnx
from onnxruntime import quantization


def to_eight_bits(path, batches, first_node, last_node):
    """Convert these nodes and those between, in place. The batches set the values' ranges."""
    graph = onnx.load(path).graph
    names, feeds = [node.name for node in graph.node], ({graph.input[0].name: b} for b in batches)

    class Batches(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    quantization.quantize_static(
        path,
        path,
        Batches(),
        nodes_to_quantize=names[names.index(first_node) : names.index(last_node) + 1],
        quant_format=quantization.QuantFormat.QOperator,
        # Ranges that hold the rarest values would leave too few steps for the usual ones.
        calibrate_method=quantization.CalibrationMethod.Percentile,
        extra_options={"CalibPercentile": 99.7, "CalibTensorRangeSymmetric": False},
        per_channel=True,
        # With all 8 bits of the weights, sums overflow on processors that have only AVX2.
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )

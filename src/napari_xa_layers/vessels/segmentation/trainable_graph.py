"""An ONNX network as PyTorch operations, so that the file that ships is all that training needs."""

from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from napari_xa_layers.core.errors import InputError

#: Each takes a node's attributes and its inputs. They do as much as our finder asks of them.
_OPERATIONS: dict[str, Any] = {
    "Conv": lambda given, *inputs: functional.conv2d(
        *inputs, stride=given["strides"], padding=given["pads"][:2]
    ),
    "Relu": lambda _, image: image.relu(),
    "Add": lambda _, one, other: one + other,
    "Constant": lambda given: numpy_helper.to_array(given["value"]),
    "Resize": lambda _, image, scales: functional.interpolate(
        image, scale_factor=scales[2:].tolist()
    ),
    "DepthToSpace": lambda given, image: functional.pixel_shuffle(image, given["blocksize"]),
}


class TrainableGraph:
    def __init__(self, onnx_bytes: bytes) -> None:
        self._model = onnx.load_from_string(onnx_bytes)
        if not {node.op_type for node in self._model.graph.node} <= _OPERATIONS.keys():
            raise InputError("Only the finder that ships, or one trained from it, can be trained.")
        self.weights = {
            tensor.name: torch.tensor(numpy_helper.to_array(tensor), requires_grad=True)
            for tensor in self._model.graph.initializer
        }

    def __call__(self, batch: Any) -> Any:
        graph = self._model.graph
        values = {**self.weights, graph.input[0].name: batch}
        for node in graph.node:
            given = {one.name: helper.get_attribute_value(one) for one in node.attribute}
            inputs = [values[name] for name in node.input if name]
            values[node.output[0]] = _OPERATIONS[node.op_type](given, *inputs)
        return values[graph.output[0].name]

    def onnx_bytes(self) -> bytes:
        """Return the file with the weights as they now are."""
        for tensor in self._model.graph.initializer:
            weights = self.weights[tensor.name].detach().contiguous().numpy()
            tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
        return bytes(self._model.SerializeToString())

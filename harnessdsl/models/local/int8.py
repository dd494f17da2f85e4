"""Linear layers that multiply in 8-bit integers on x86 CPUs, for inference."""

import math
import os
import warnings
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

LEVELS = 90
"""Weights and inputs lie within plus or minus this. AVX2 sums two products of 180 and 90 in 16 bits, and no more."""
BLOCK = 32
CALIBRATION = (
    "A train leaves at 9:15 and covers 240 km in three hours. How fast is it? Reply in JSON.\n"
    'The speed is 240 / 3 = 80, so:\n{"speed": 80, "unit": "km/h"}'
)
"""Any text shows which channels of a model run large."""
_MASSIVE = 30
"""An activation is massive if it is this many times the largest one of an ordinary token."""
_CHUNK_ROWS = 256


def available() -> bool:
    return "fbgemm" in torch.backends.quantized.supported_engines


def fix_order_of_sums() -> None:
    """MKL reads this at its first use. Without it, its kernels for Intel CPUs sum as the batch's size suits them."""
    os.environ.setdefault("MKL_CBWR", "AUTO,STRICT")


def is_quantized(network: PreTrainedModel) -> bool:
    return any(isinstance(layer, Int8Linear) for layer in network.modules())


@torch.no_grad()
def quantize(network: PreTrainedModel, calibration: Sequence[int]) -> None:
    """Replace the linear layers of a float32 network. Embeddings, norms, attention and adapters stay as they are."""
    for inputs, names in _layers_by_input(network, calibration):
        layers = [network.get_submodule(name) for name in names]
        quantizer = _InputQuantizer(_smoothing(inputs, layers), len(layers))
        peaks = inputs.abs().amax(-1)
        massive = _MASSIVE * float(peaks.median())
        for name, layer in zip(names, layers, strict=True):
            rounded = Int8Linear(layer, quantizer)
            network.set_submodule(name, _MixedLinear(layer, rounded, massive) if peaks.max() > massive else rounded)


class Int8Linear(nn.Module):
    """Each token and each output has a scale of its own, so a token's result does not depend on its batch.

    A transformer has a few huge activations, beside which the rest would round to zero. Two changes, undone in the
    weights, even them out: channels are rescaled as in SmoothQuant, and then rotated as in QuaRot.
    """

    def __init__(self, layer: nn.Module, quantizer: "_InputQuantizer") -> None:
        super().__init__()
        self.bias = None if layer.bias is None else layer.get_parameter("bias")
        self._quantizer = quantizer
        levels, scales = [], []
        for rows in layer.get_parameter("weight").split(_CHUNK_ROWS):
            scaled, scale = _rotated_and_scaled(rows / quantizer.smoothing)
            levels.append(scaled.round_().to(torch.int8))
            scales.append(scale[:, 0].double())
        zeros = torch.zeros(sum(map(len, scales)), dtype=torch.long)
        with warnings.catch_warnings():
            # torch deprecates quantized tensors, but its other int8 kernels are several times slower on few tokens.
            warnings.filterwarnings("ignore", ".*deprecated")
            weight = torch._make_per_channel_quantized_tensor(torch.cat(levels), torch.cat(scales), zeros, 0)
        self._packed = torch.ops.quantized.linear_prepack(weight, None)

    def forward(self, inputs: Tensor) -> Tensor:
        scaled, scale = self._quantizer(inputs)
        multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
        outputs: Tensor = multiply(scaled, 1.0, LEVELS, self._packed).mul_(scale)
        return outputs if self.bias is None else outputs.add_(self.bias)


class _MixedLinear(nn.Module):
    """In a few layers, the token that the others attend to has massive activations. That token is not rounded."""

    def __init__(self, exact: nn.Module, rounded: Int8Linear, massive: float) -> None:
        super().__init__()
        self._exact, self._rounded, self._massive = exact, rounded, massive

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self._rounded(inputs)
        for token in map(tuple, (inputs.abs().amax(-1) > self._massive).nonzero().tolist()):
            outputs[token] = self._exact(inputs[token])
        return outputs


class _InputQuantizer:
    """Layers that read one input, as the query, key and value do, share the work on it."""

    def __init__(self, smoothing: Tensor, readers: int) -> None:
        self.smoothing, self._readers = smoothing, readers
        self._waiting: list[tuple[Tensor, tuple[Tensor, Tensor]]] = []

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if not self._waiting or self._waiting[-1][0] is not inputs:
            self._waiting = [(inputs, _rotated_and_scaled(inputs * self.smoothing))] * self._readers
        return self._waiting.pop()[1]


def _layers_by_input(network: PreTrainedModel, tokens: Sequence[int]) -> list[tuple[Tensor, list[str]]]:
    """What the linear layers read for these tokens, each input with the names of its readers."""
    names = {layer: name for name, layer in network.named_modules() if type(layer) is nn.Linear and "lora_" not in name}
    read: dict[str, Tensor] = {}
    hooks = [layer.register_forward_pre_hook(lambda own, args: read.update({names[own]: args[0]})) for layer in names]
    network(torch.tensor([tokens]), use_cache=False)
    for hook in hooks:
        hook.remove()
    groups: dict[int, tuple[Tensor, list[str]]] = {}
    for name, inputs in read.items():
        groups.setdefault(id(inputs), (inputs, []))[1].append(name)
    return list(groups.values())


def _smoothing(inputs: Tensor, layers: Sequence[nn.Module]) -> Tensor:
    """The factor for each channel that makes it as large in the inputs as in the weights."""
    tokens = inputs.flatten(0, -2)
    activations = tokens[len(tokens) > 1 :].norm(dim=0)  # The first token is unlike all others.
    weights = sum(rows.square().sum(0) for layer in layers for rows in layer.get_parameter("weight").split(_CHUNK_ROWS))
    sizes = [size + 0.2 * size.mean() + 1e-12 for size in (torch.as_tensor(weights).sqrt(), activations)]
    return (sizes[0] / sizes[1]).sqrt()


def _rotated_and_scaled(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows rotated and stretched to fill the levels, and the factors that undo the stretch."""
    block = math.gcd(rows.shape[-1], BLOCK)
    rotated = (rows.reshape(-1, block) @ _hadamard(block)).view(rows.shape)
    scale = torch.maximum(rotated.amax(-1, keepdim=True), rotated.amin(-1, keepdim=True).neg_())
    return rotated.div_(scale.div_(LEVELS).clamp_min_(1e-30)), scale


@cache
def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix / math.sqrt(size)

"""Where the heavy arithmetic runs: the choice of a matrix product, and element-wise work that is compiled."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

SMALL = 2**22  # multiplications, below which a product gains less from oneDNN than the call costs

_compile_errors: list[str] = []


@cache
def _prefers_onednn() -> bool:
    """torch's default is MKL, which has half of oneDNN's speed on processors that are not Intel's.

    The two round differently, so the choice is by processor: a measured one could change when a run is resumed.
    """
    cpu = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and bool(cpu.get("avx2")) and "AMD" in cpu.get("cpu_name", "")


def _takes_onednn(x: Tensor, weight: Tensor) -> bool:
    in_float32 = x.is_cpu and x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return in_float32 and x.numel() * len(weight) >= SMALL and _prefers_onednn()


def _by_onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    dense = weight if weight.T.is_contiguous() else weight.contiguous()  # other strides find no fast kernel
    return torch.ops.mkldnn._linear_pointwise(x, dense, None if bias is None else bias.contiguous(), "none", [], "")


class _OneDNN(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _by_onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        rows = upstream.flatten(0, -2)
        return (
            linear(upstream, weight.T) if for_x else None,
            linear(rows.T, x.flatten(0, -2).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, by the library that is fastest on this processor."""
    if not _takes_onednn(x, weight):
        return nn.functional.linear(x, weight, bias)
    return _OneDNN.apply(x, weight, bias) if torch.is_grad_enabled() else _by_onednn(x, weight, bias)


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class _ThinConvolution(torch.autograd.Function):
    """With few channels, oneDNN's gradient of the image takes twice as long as a convolution with mirrored filters."""

    @staticmethod
    def forward(ctx: Any, image: Tensor, weight: Tensor, bias: Tensor, padding: int, dilation: int) -> Tensor:
        ctx.save_for_backward(image, weight)
        ctx.sizes = padding, dilation
        return torch.conv2d(image, weight, bias, 1, padding, dilation)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (image, weight), (padding, dilation) = (x.to(upstream.dtype) for x in ctx.saved_tensors), ctx.sizes
        mirrored, reach = weight.flip(2, 3).transpose(0, 1).contiguous(), dilation * (weight.shape[2] - 1)
        of_image = torch.conv2d(upstream.contiguous(), mirrored, None, 1, reach - padding, dilation)
        upstream, image = (x.contiguous(memory_format=torch.channels_last) for x in (upstream, image))
        sizes = [len(weight)], [1, 1], [padding] * 2, [dilation] * 2, False, [0, 0], 1
        _, *others = torch.ops.aten.convolution_backward(upstream, image, weight, *sizes, [False, True, True])
        return of_image, *others, None, None


def convolve(layer: Any, image: Tensor) -> Tensor:
    """`layer(image)`, for an `nn.Conv2d` with few channels, square filters and a stride of 1."""
    if not image.is_cpu:
        return layer(image)
    return _ThinConvolution.apply(image, layer.weight, layer.bias, layer.padding[0], layer.dilation[0])


def tanh(x: Tensor) -> Tensor:
    """`torch.tanh` goes through MKL, and on AMD takes ten times as long as a sigmoid."""
    return 2 * (2 * x).sigmoid() - 1


def weighted_sum(x: Tensor, weights: Tensor) -> Tensor:
    """[B, K, w] and [B or 1, w] -> [B, K]. A compiler fuses the sum with what comes before it, but not a product."""
    if torch.compiler.is_compiling():
        return (x * weights[:, None]).sum(2)
    return torch.bmm(weights.expand(len(x), -1)[:, None], x.mT).squeeze(1)


def fused(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function` as one loop, which takes seconds to compile. Without a C++ compiler it runs as it is."""
    from torch._dynamo import config
    from torch._dynamo.exc import TorchDynamoException

    limits = config.patch(recompile_limit=64)  # sizes of 1, and each model's widths, get loops of their own
    compiled = limits(torch.compile(function, dynamic=True, options={"compile_threads": 1}))

    def run(*arguments: Tensor) -> Tensor:
        if not _compile_errors:
            try:
                return compiled(*(argument.detach() for argument in arguments))
            except TorchDynamoException as error:
                _compile_errors.append(str(error))
                log.debug("Nothing is compiled from now on.", exc_info=True)
        return function(*arguments)

    return run

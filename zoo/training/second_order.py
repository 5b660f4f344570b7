"""Convolution and batch norm for losses that hold an input gradient, such as TRS's.

On a processor torch differentiates their gradients through convolutions with image-sized kernels and dozens of
elementwise passes. Here every derivative is one of the kernels that plain training uses.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten


class _Convolution(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, geometry: tuple[Any, ...]) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.geometry = geometry
        return F.conv2d(features, weight, None, *geometry)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        (features, weight), (stride, padding, dilation, groups) = ctx.saved_tensors, ctx.geometry
        if torch.is_grad_enabled():
            axes = zip(features.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
            unread = [(size + 2 * pad - gap * (taps - 1) - 1) % step for size, taps, step, pad, gap in axes]
            return F.conv_transpose2d(slope, weight, None, stride, padding, unread, groups, dilation), None, None
        wanted = [*ctx.needs_input_grad[:2], False]
        return aten.convolution_backward(
            slope, features, weight, None, stride, padding, dilation, False, [0, 0], groups, wanted
        )


def _norm_backward(slope: Tensor, features: Tensor, gamma: Tensor, mean: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
    """The input's gradient, then for each channel the sums of slope x normalised input, and of slope."""
    return aten.native_batch_norm_backward(slope, features, gamma, None, None, mean, scale, True, 0.0, [True] * 3)


def _channel_products(first: Tensor, second: Tensor, like: Tensor) -> Tensor:
    """Each channel's sum of products, in one pass and in the precision of `like`."""
    zeros, ones = torch.zeros_like(like), torch.ones_like(like)
    wanted = [False, True, False]
    return aten.native_batch_norm_backward(first, second, ones, None, None, zeros, ones, True, 0.0, wanted)[1]


class _NormGradient(Function):
    """Batch norm's input gradient as a function of its own. It is linear in `slope`, and self-adjoint."""

    @staticmethod
    def forward(ctx: Any, slope: Tensor, features: Tensor, gamma: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
        gradient, *sums = _norm_backward(slope, features, gamma, mean, scale)
        ctx.save_for_backward(slope, gradient, *sums, features, gamma, mean, scale)
        return gradient

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        slope, gradient, slope_tilt, slope_sum, features, gamma, mean, scale = ctx.saved_tensors
        by_slope, outer_tilt, outer_sum = _norm_backward(outer, features, gamma, mean, scale)
        count = features.numel() // len(gamma)
        removed = (outer_sum * slope_sum + outer_tilt * slope_tilt) / count
        by_gamma = scale * (_channel_products(outer, slope, mean) - removed)

        def tiled(values: Tensor) -> Tensor:
            # Over a whole image: broadcasting from a few channels would not be vectorised.
            return torch.empty_like(features[:1]).copy_((-scale / count * values).view(-1, 1, 1))

        stretch = gamma * by_gamma * scale
        by_features = torch.addcmul(tiled(-mean * stretch), features, tiled(stretch))
        by_features.addcmul_(gradient, tiled(outer_tilt)).addcmul_(by_slope, tiled(slope_tilt))
        return by_slope, by_features, by_gamma, None, None


class _BatchNorm(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, gamma: Tensor, beta: Tensor, statistics: tuple[Any, ...]) -> Tensor:
        output, mean, scale = aten.native_batch_norm(features, gamma, beta, *statistics)
        ctx.save_for_backward(features, gamma, mean, scale)
        return output

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            return _NormGradient.apply(slope, *ctx.saved_tensors), None, None, None
        return *_norm_backward(slope, *ctx.saved_tensors), None


class SecondOrder(TorchFunctionMode):
    """For our own architectures. Inside it, a gradient with `create_graph` reaches the images but not the weights."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.conv2d and args[2] is None:
            features, weight, _, *geometry = args
            dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
            return _Convolution.apply(features.to(dtype), weight.to(dtype), tuple(geometry))
        if func is F.batch_norm and kwargs["training"]:
            statistics = (*args[1:], True, kwargs["momentum"], kwargs["eps"])
            return _BatchNorm.apply(args[0], kwargs["weight"], kwargs["bias"], statistics)
        return func(*args, **(kwargs or {}))

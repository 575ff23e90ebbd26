"""Reducing a layer's output to features, leaving padding out."""

from collections.abc import Callable
from inspect import Parameter
from typing import Any

from torch import Tensor

from .masks import MARKS_PADDING, MARKS_TOKENS, parameters_of


def mean(output: Tensor, mask: Tensor | None, feature_axis: int) -> Tensor:
    """Average over the places that are not padding. A sample with none gives zeros."""
    if output.ndim <= 2:
        return output
    output = output.movedim(feature_axis, -1)
    places = output.shape[1:-1]
    if mask is None or mask.all():
        return output.flatten(1, -2).mean(dim=1)

    n_tokens = mask.shape[1]
    if places.count(n_tokens) != 1:
        if places.numel() == 1:  # The module has pooled already.
            return output
        raise ValueError(
            f"pooling='mean' cannot leave out the padding: the mask has {n_tokens} tokens, but "
            f"the layer's output has {tuple(places)} places. Pool with a function."
        )
    output = output.movedim(1 + places.index(n_tokens), 1)
    tokens = output.reshape(*mask.shape, -1, output.shape[-1])
    # Filled, not multiplied, since attention may leave NaN at the padding.
    total = tokens.masked_fill(~mask[:, :, None, None], 0).sum(dim=(1, 2))
    return total / (mask.sum(dim=1, keepdim=True) * tokens.shape[2]).clamp(min=1)


def with_mask(function: Callable[..., Any]) -> Callable[[Tensor, Tensor | None], Any]:
    """Let a pooling function be called with a mask, which it gets if it asks for one."""
    wanted = mask_parameter(function)

    def pool(output: Tensor, mask: Tensor | None) -> Any:
        if wanted is None:
            return function(output)
        if mask is not None:  # A copy, since the next layer's pooling needs it too.
            mask = ~mask if wanted.name in MARKS_PADDING else mask.clone()
        if wanted.kind is Parameter.POSITIONAL_ONLY:
            return function(output, mask)
        return function(output, **{wanted.name: mask})

    return pool


def mask_parameter(function: Callable[..., Any]) -> Parameter | None:
    """Give the parameter by which a pooling function asks for the mask, if it does."""
    return next(filter(_asks_for_mask, parameters_of(function)[1:]), None)


def _asks_for_mask(parameter: Parameter) -> bool:
    if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
        return False
    named = parameter.name in ("mask", *MARKS_TOKENS, *MARKS_PADDING)
    return parameter.default is Parameter.empty or (named and parameter.default is None)

"""Padding masks: finding one among a layer's arguments, and turning it to one sense.

Everywhere else, a mask is a boolean (n_samples, n_tokens) tensor, true at real tokens.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from inspect import Parameter, signature
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

# Hugging Face marks the real tokens; torch.nn marks the padding.
MARKS_TOKENS = ("attention_mask", "decoder_attention_mask")
MARKS_PADDING = ("src_key_padding_mask", "tgt_key_padding_mask", "key_padding_mask")


class Receiver(NamedTuple):
    """A layer that could be handed a mask, as some are only when a batch has padding."""

    layer: nn.Module
    # It names a mask, and no layer in it could take one. So it is the one that would use it.
    is_innermost: bool


def possible_receivers(module: nn.Module, known: Sequence[nn.Module]) -> Iterator[Receiver]:
    """Find the receivers within a module, leaving out the ``known`` ones and their layers."""
    for layer in module.children():
        if layer in known or isinstance(layer, torch.jit.ScriptModule):  # That takes no hooks.
            continue
        # An encoder only hands its own mask down, and hooks in it would end its fast path.
        is_encoder = type(layer) is nn.TransformerEncoder
        inner = [] if is_encoder else list(possible_receivers(layer, known))
        names_a_mask, takes_any_name = _ways_to_take_a_mask(type(layer).forward)
        if names_a_mask or takes_any_name:
            yield Receiver(layer, is_innermost=names_a_mask and not inner)
        yield from inner


@lru_cache(maxsize=1024)
def _ways_to_take_a_mask(forward: Any) -> tuple[bool, bool]:
    parameters = parameters_of(forward)
    return (
        any(parameter.name in MARKS_TOKENS + MARKS_PADDING for parameter in parameters),
        any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters),
    )


def parameters_of(function: Any) -> list[Parameter]:
    """List the parameters of a function or a module; none, if it is built in."""
    try:
        called = function.forward if isinstance(function, nn.Module) else function
        return list(signature(called).parameters.values())
    except (TypeError, ValueError):
        return []


def by_name(
    layer: nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """Name the arguments of a call to ``layer``."""
    names = [parameter.name for parameter in parameters_of(layer)]
    return {**dict(zip(names, args, strict=False)), **kwargs}


def mask_among(arguments: Mapping[str, Any], n_samples: int) -> Tensor | None:
    """Give the padding mask, if there is just one and it describes the layer's own tokens."""
    names = [
        name
        for name in MARKS_TOKENS + MARKS_PADDING
        if _has_a_row_each(arguments.get(name), n_samples)
    ]
    # In cross-attention the mask describes the keys, which are not the layer's own tokens.
    attends_elsewhere = arguments.get("query") is not arguments.get("key")
    if len(names) != 1 or attends_elsewhere:
        return None
    mask = arguments[names[0]]
    if mask.shape[1:-1].numel() > 1:  # It marks pairs of tokens.
        return None
    mask = mask.flatten(1)
    return mask == 0 if is_additive(mask) or names[0] in MARKS_PADDING else mask != 0


def is_additive(mask: Tensor) -> bool:
    """Floats that are never positive are added to attention scores, so 0 keeps a token."""
    return mask.is_floating_point() and not (mask > 0).any()


def refuse_unknown_masks(arguments: Mapping[str, Any], n_samples: int) -> None:
    for name, value in arguments.items():
        if name.endswith("mask") and _has_a_row_each(value, n_samples):
            raise ValueError(
                f"pooling='mean' cannot tell which tokens {name!r} marks as padding. Give the "
                "module one attention_mask or src_key_padding_mask, of shape (n_samples, "
                "n_tokens), or pool with a function."
            )


def repadded(nested: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Put zeros where a nested tensor has dropped its padding; give that, and its mask."""
    samples = nested.unbind()
    lengths = torch.tensor([len(sample) for sample in samples], device=nested.device)
    n_tokens = int(lengths.max()) if mask is None else mask.shape[1]
    mask = torch.arange(n_tokens, device=nested.device) < lengths[:, None]
    tokens = torch.cat(samples)
    padded = tokens.new_zeros(*mask.shape, *tokens.shape[1:])
    padded[mask] = tokens
    return padded, mask


def _has_a_row_each(value: Any, n_samples: int) -> bool:
    return isinstance(value, Tensor) and value.ndim > 1 and len(value) == n_samples

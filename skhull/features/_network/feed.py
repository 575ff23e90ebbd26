"""From a batch of samples to the arguments of a module, rounding only at the last step."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..._typing import Array
from .._samples import Fields, Inputs
from .kinds import Kind, kinds_of
from .modules import dtype_of, placed
from .padding import padded
from .sentences import SentenceEncoder


class Batch(NamedTuple):
    """The arguments of one call to a module."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # If the sequences came unpadded, how long each is. Zeros now follow it.
    lengths: Array | None = None


class Feed:
    """Turns batches of ``inputs`` into the arguments of ``module``."""

    def __init__(
        self,
        module: nn.Module,
        preprocess: Callable[[Any], Any] | None,
        device: torch.device,
        inputs: Inputs,
    ) -> None:
        self.device = device
        self.tokenize = module.tokenize if isinstance(module, SentenceEncoder) else None
        if isinstance(inputs, Fields) or inputs.dtype == object:
            self.dtype, self.takes_ids = dtype_of(module) or torch.float32, False
            self.preprocess = placed(preprocess, device)
            return
        is_narrow = inputs.dtype in (np.float32, np.float16)
        self.dtype = dtype_of(module) or (torch.float32 if is_narrow else torch.float64)
        self.takes_ids = _are_ids(inputs, module, self.dtype)

        # preprocess gets a dtype that rounds no value, but Apple's GPUs have no float64.
        fits_single = np.can_cast(inputs.dtype, np.float32) or device.type == "mps"
        lossless = torch.promote_types(
            torch.float32 if fits_single else torch.float64, self.dtype
        )
        if inputs.dtype == np.int64 or self.takes_ids:
            self.batch_dtype, self.preprocess = torch.int64, placed(preprocess, device)
        else:
            self.batch_dtype = self.dtype if preprocess is None else lossless
            self.preprocess = placed(preprocess, device, lossless)

    def __call__(self, inputs: Inputs) -> Batch:
        lengths = None
        if isinstance(inputs, Fields):
            fields, lengths = padded(inputs.arrays)
            # Copies, here and below, because an in-place layer would edit the user's data.
            batch: Any = {name: self._cast(array.copy()) for name, array in fields.items()}
        elif inputs.dtype == object:
            batch = inputs.tolist()
        else:
            batch = torch.from_numpy(inputs.copy()).to(self.device, self.batch_dtype)
        if self.preprocess is not None:
            batch = self._preprocessed(batch)
        if self.tokenize is not None and not isinstance(batch, Mapping):
            if isinstance(batch, Tensor):
                raise ValueError("A SentenceTransformer takes texts or a tokenizer's output.")
            batch = self.tokenize(batch)
        if not isinstance(batch, Mapping):
            return Batch((self._cast(batch),), {})
        if isinstance(batch.get("attention_mask"), list):
            batch, lengths = padded(batch)
        return Batch((), {name: self._cast(value) for name, value in batch.items()}, lengths)

    def _preprocessed(self, batch: Any) -> Any:
        try:
            return self.preprocess(batch)
        except RuntimeError as error:
            if isinstance(batch, Tensor):
                error.add_note(f"preprocess got a {batch.dtype} batch, which holds X exactly.")
            raise

    def _cast(self, value: Any) -> Any:
        """Give tensors the module's device, and those of floats its precision."""
        if type(value) in (tuple, list):
            return type(value)(map(self._cast, value))
        if type(value) is dict:
            return {name: self._cast(item) for name, item in value.items()}
        if not isinstance(value, Tensor | np.ndarray):
            return value
        tensor = torch.as_tensor(value)
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else None)


def _are_ids(images: Array, module: nn.Module, dtype: torch.dtype) -> bool:
    """Tell whether these are whole numbers for the module to look up.

    They are if a lookup is its first standard layer. If one comes later they may be, and
    count as ids when ``dtype`` would round them.
    """
    kinds = [kind for layer in module.modules() for kind in kinds_of(layer)]
    if Kind.LOOKUP not in kinds or (images % 1).any():
        return False
    # A float holds every whole number up to 2 / eps.
    return kinds[0] is Kind.LOOKUP or float(images.max()) > 2 / torch.finfo(dtype).eps

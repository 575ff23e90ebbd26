"""From a batch of samples to the arguments of a module, rounding only at the last step."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._typing import Array
from .kinds import Kind, kinds_of
from .modules import dtype_of, placed


class Feed:
    """Turns batches of ``images`` into the positional and keyword arguments of ``module``."""

    def __init__(
        self,
        module: nn.Module,
        preprocess: Callable[[Tensor], Any] | None,
        device: torch.device,
        images: Array,
    ) -> None:
        self.device = device
        is_narrow = images.dtype in (np.float32, np.float16)
        self.dtype = dtype_of(module) or (torch.float32 if is_narrow else torch.float64)

        # preprocess gets a dtype that rounds no value, but Apple's GPUs have no float64.
        fits_single = np.can_cast(images.dtype, np.float32) or device.type == "mps"
        lossless = torch.promote_types(
            torch.float32 if fits_single else torch.float64, self.dtype
        )
        if images.dtype == np.int64 or _are_ids(images, module, self.dtype):
            self.batch_dtype, self.preprocess = torch.int64, placed(preprocess, device)
        else:
            self.batch_dtype = self.dtype if preprocess is None else lossless
            self.preprocess = placed(preprocess, device, lossless)

    def __call__(self, images: Array) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # A copy, because an in-place first layer would edit the user's data.
        batch = torch.from_numpy(images.copy()).to(self.device, self.batch_dtype)
        if self.preprocess is None:
            return (batch,), {}
        try:
            inputs = self.preprocess(batch)
        except RuntimeError as error:
            error.add_note(f"preprocess got a {batch.dtype} batch, which holds X exactly.")
            raise
        if isinstance(inputs, Mapping):
            return (), {name: self._cast(value) for name, value in inputs.items()}
        return (self._cast(inputs),), {}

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

"""The standard kinds of layer.

They are known by name, which a class, its quantised twin and its operator in a graph share.
"""

import re
from enum import Enum
from functools import lru_cache

from torch import nn

from . import graphs


class Kind(Enum):
    """A family of layers, by how their names begin, in lower case and without underscores."""

    CHANNELS_FIRST = r"conv(\d|olution|transpose)|(native)?batchnorm"
    CHANNELS_LAST = r"linear|addmm|(native)?layernorm|lstm|gru|rnn"
    LOOKUP = r"embedding"

    @property
    def feature_axis(self) -> int:
        return 1 if self is Kind.CHANNELS_FIRST else -1


def kinds_of(layer: nn.Module) -> list[Kind]:
    """Give the kind of a standard layer, or of each standard step in a layer's graph."""
    if operators := graphs.operators(layer):
        return [kind for name in operators if (kind := _kind_named(name))]
    return _kinds_of_class(type(layer).__mro__)


@lru_cache
def _kinds_of_class(lineage: tuple[type, ...]) -> list[Kind]:
    names = (base.__name__ for base in lineage if base.__module__.startswith("torch."))
    return [kind for name in names if (kind := _kind_named(name))]


@lru_cache(maxsize=1024)
def _kind_named(name: str) -> Kind | None:
    plain = name.rpartition("::")[2].replace("_", "").lower()
    return next((kind for kind in Kind if re.match(kind.value, plain)), None)

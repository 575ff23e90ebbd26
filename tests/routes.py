"""Every way in which the engine passes over rows, forced on problems of any size."""

from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

from skhull._engine.gram import matrix
from skhull._engine.pricing.device import DevicePricer
from skhull._engine.pricing.integers import IntegerPricer
from skhull._engine.pricing.products import ProductPricer
from skhull._engine.pricing.sketch import (
    SketchPricer,
    principal_sketch,
    quantised_sketch,
    shell_sketch,
)
from skhull._engine.pricing.tree import ScanPricer, TreePricer


def on_shell(hull, workload):
    sketch = shell_sketch(hull, 1 + len(hull.distinct) // 8)
    return SketchPricer(ProductPricer(hull, workload), sketch)


def half_the_components(hull):
    return principal_sketch(hull, min(1 + len(hull.scale) // 2, 30))


def on_components(hull, workload):
    exact, sketch = ProductPricer(hull, workload), half_the_components(hull)
    return SketchPricer(exact, sketch) if sketch else exact


def on_byte_components(hull, workload):
    exact, sketch = IntegerPricer(hull, workload), half_the_components(hull)
    return SketchPricer(exact, quantised_sketch(sketch)) if sketch else exact


def on_device(hull, workload):
    return DevicePricer(hull, workload._replace(device="cpu"))


ROUTES = {
    "scan": ScanPricer,
    "tree": TreePricer,
    "products": ProductPricer,
    "shell": on_shell,
    "components": on_components,
    "bytes": IntegerPricer,
    "byte components": on_byte_components,
    "device": on_device,
    "gram": ScanPricer,  # For the queries that a stored Gram matrix does not prove.
}


def staying_sparse():
    """Give a context in which sparse rows are never made dense, however few or full."""
    return patch("skhull._engine.sparse.table.is_faster_dense", return_value=False)


@contextmanager
def taking(route):
    """Give a context in which all estimators price by this route."""
    with (
        patch.object(import_module("skhull._engine.solve"), "choose_pricer", ROUTES[route]),
        patch.object(matrix, "repays", lambda *_: route == "gram"),
    ):
        yield

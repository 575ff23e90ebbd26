"""Sphinx settings. The build is offline: ``sphinx-build -W docs docs/_build/html``."""

import re

from sphinx_gallery.sorting import ExplicitOrder

import skhull

project = "skhull"
author = "the skhull developers"
copyright = author
version = release = skhull.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "reproduction_table.rst"]
templates_path = ["_templates"]
default_role = "literal"

# The docstrings give the types, in words.
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "backreferences_dir": "generated",
    "doc_module": ("skhull",),
    "ignore_pattern": r"(^|[/\\])digits\.py",
    "within_subsection_order": ExplicitOrder(
        [
            "plot_quick_start.py",
            "plot_distances.py",
            "plot_perturbations.py",
            "plot_interpolants.py",
            "*",
        ]
    ),
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": float("inf"),
}

html_theme = "pydata_sphinx_theme"
html_title = "skhull"
html_static_path = ["_static"]
html_show_sourcelink = False
html_theme_options = {"header_links_before_dropdown": 6}
html_sidebars = {
    page: [] for page in ("install", "performance", "reproduction", "citing", "architecture")
}


def escape_fitted_names(app, what, name, obj, options, lines):
    """Keep a shape such as ``(n_features_in_,)`` from being read as a link."""
    lines[:] = [re.sub(r"(?<=shape \()(\w+)_(?=,)", r"\1\\_", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_fitted_names)

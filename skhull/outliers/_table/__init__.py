"""From raw columns to *cells*: one number for each value, and NaN for a missing one.

``columns`` takes any container apart, ``values`` reads a single value, ``kinds`` and ``time``
infer what a column is, ``schema`` keeps that, and ``reading`` joins those steps. ``order`` and
``repeats`` tell which training rows depend on each other.
"""

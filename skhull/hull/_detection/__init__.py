"""The parts of `HullOutlierDetector`, in the order in which data passes through them.

``columns`` reads one column of any type, and ``schema`` a table, as a matrix of *cells*: a
number, a time in seconds, the code of a level, or NaN. ``repeats`` decides what equal rows
mean. ``views`` and ``checks`` find evidence against a row, and ``score`` joins it. ``blame``
traces a score to columns, and ``wording`` says so. ``drift`` tests a batch, ``effects`` asks
a model, ``audit`` gathers it all, and ``page`` and ``charts`` show it.
"""

"""From scores to words.

For rows: ``reasons`` blames columns, with values from ``similar`` rows, and ``report`` adds the
whole hull. For a batch: ``tally`` counts events and tests them against the
``reference``, ``model`` measures what
they do to predictions, ``verdict`` decides, and ``audit`` and ``page`` show that.
"""

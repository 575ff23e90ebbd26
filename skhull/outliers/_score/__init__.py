"""From cells to scores and p-values. ``docs/guide/outlier_score.rst`` states all of it.

``space`` maps cells to points, ``checks`` looks at each cell alone, ``scorer`` takes the
readings, ``yardsticks`` joins them in one score, and ``calibration`` ranks that.
"""

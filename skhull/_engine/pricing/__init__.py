"""Passing over the rows, to find those that violate a query's dual iterate most.

`protocol` says what a pricer must do, and `choose` picks one. The others are back ends.
"""

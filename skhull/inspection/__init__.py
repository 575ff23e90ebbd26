"""Tools for looking at a data set and its hull."""

from ._pairwise import PairwiseSummary, pairwise_summary

__all__ = ["PairwiseSummary", "pairwise_summary"]

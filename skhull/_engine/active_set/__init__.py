"""Solving one query on its working set."""

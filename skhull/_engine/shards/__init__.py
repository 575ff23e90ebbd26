"""Rows that stay on the workers of a Dask cluster, as a table and as a pricing back end.

Only pricing happens there. The loop runs here, on the few rows that working sets name.
"""

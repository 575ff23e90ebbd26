"""A first attempt for hulls of few rows, on one stored Gram matrix.

Column generation builds a Gram matrix for each query's working set. With few rows, that of all
of them serves every query, and nothing need be priced on the way. A query that the attempt does
not prove goes on to column generation, so this can only save time.
"""

"""Rows that stay sparse: their table, their products, and the search for one query."""

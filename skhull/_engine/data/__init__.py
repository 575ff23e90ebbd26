"""The training rows: reading them, their copies, their columns, and their hulls."""

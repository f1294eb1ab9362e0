"""Kernel values: their formulas, and blocks and products for each kind of data."""

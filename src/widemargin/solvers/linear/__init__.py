"""Solvers that keep the weights w = Xᵀβ, and so never need a kernel matrix."""

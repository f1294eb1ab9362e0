"""The algorithms. Each solves the problem stated in `qp`, and knows nothing of labels."""

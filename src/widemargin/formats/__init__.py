"""Files: LIBSVM's data, ranges and models, and our own archive."""

"""One kind of plot a file, and the pieces that they share."""

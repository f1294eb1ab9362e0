"""What the fast loops run on: the compiler, vector registers and threads."""

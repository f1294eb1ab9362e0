"""LIBSVM's three programs. They import neither scikit-learn nor Matplotlib."""

"""The scikit-learn estimators: they validate, call training, and expose the result."""

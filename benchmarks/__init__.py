"""Races against scikit-learn and scikit-learn-intelex: `python -m benchmarks --help`."""

"""The parts of the worked solution."""

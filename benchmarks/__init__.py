"""Benchmarks that time each expensive code path against a baseline. Run them with `make bench`."""

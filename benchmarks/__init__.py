"""Benchmarks against peers, and the independent models that they share with the tests."""

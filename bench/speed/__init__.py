"""Benchmarks of our own speed, each beside a peer or a plain baseline."""

"""Verdicts on results: against the papers, and against earlier results. Nothing here imports torch."""

"""Records, and the statistics drawn from them. Nothing here imports torch."""

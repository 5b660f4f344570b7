"""Network architectures, and building an untrained model from a recipe."""

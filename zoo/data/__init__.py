"""Data sets: the built-in ones, users' own, and their augmentation."""

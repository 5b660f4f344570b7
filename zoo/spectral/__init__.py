"""Layers as linear operators: their norms, clipping them, and the LOTOS penalty."""

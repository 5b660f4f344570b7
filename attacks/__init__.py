"""Threat models, attacks and the referee. The public names are in __init__.pyi."""

import lazy_loader

# Lazy, so that code which only reads records never imports torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Who plays, and what sets them playing."""

import lazy_loader

# The public names are those in __init__.pyi. Each is imported on first use, so that `gpu-market --help` is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

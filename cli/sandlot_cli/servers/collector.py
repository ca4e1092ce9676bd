"""Keep the garbage collector's pauses short."""

import gc


def freeze() -> None:
    """Once a server is set up. A full collection over its libraries' objects would delay every request in a burst."""
    gc.collect()
    gc.freeze()

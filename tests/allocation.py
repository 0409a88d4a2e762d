"""How much memory a piece of code allocates."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def traced_peak():
    """Yields a function that gives the most bytes held at once so far. Call it inside the block."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

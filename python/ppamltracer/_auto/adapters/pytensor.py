"""PyTensor, and Numba, which compiles for it at a function's first call."""

from ..hooks import timed

timed("compilation", "pytensor", "function")
timed("compilation", "numba.core.dispatcher", "Dispatcher.compile")

"""A defect is a subclass of one part of the healthy kernel, or a function that changes its app.

`hangs=True` marks one that shows only in that a wait runs out, so its case waits briefly. Any other
option is a setting for its case.
"""

from fastapi import FastAPI

from qarig.core import Defects

defects = Defects()


def swap(app: FastAPI, *parts: type) -> None:
    """Put each class in the place of the kernel's part that it derives from."""
    kernel = app.state.kernel
    for part in parts:
        name = next(name for name, old in vars(kernel).items() if type(old) in part.__mro__)
        setattr(kernel, name, part(kernel))

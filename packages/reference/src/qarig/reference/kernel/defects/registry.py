"""A variant swaps parts of a healthy app for subclasses of them, before it starts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import FastAPI

T = TypeVar("T", bound=Callable[..., Any])


@dataclass(frozen=True)
class Variant:
    plant: Callable[[FastAPI], None]
    catches: tuple[str, ...]
    """The checks that must report it. Empty for a healthy variant."""
    hangs: bool
    """It shows only in that a wait runs out, so its trial waits briefly."""


VARIANTS: dict[str, Variant] = {}


def swap(app: FastAPI, *parts: type) -> None:
    """Put each class in the place of the kernel's part that it derives from."""
    kernel = app.state.kernel
    for part in parts:
        name = next(name for name, old in vars(kernel).items() if type(old) in part.__mro__)
        setattr(kernel, name, part(kernel))


def variant(name: str, *catches: str, hangs: bool = False) -> Callable[[T], T]:
    """Register a subclass of one part, or a function of the app."""

    def register(change: T) -> T:
        plant = (lambda app: swap(app, change)) if isinstance(change, type) else change
        VARIANTS[name] = Variant(plant, catches, hangs)
        return change

    return register

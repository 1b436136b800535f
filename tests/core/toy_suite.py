"""A suite whose checks do what a test tells them."""

import asyncio
from contextlib import asynccontextmanager

from qarig.core import Check, Section, Suite


class Toy(Suite):
    """Each keyword is a check: what it raises or returns, or an async function."""

    name = "toy"
    settings = Section
    target = "a toy"

    def __init__(self, level="must", opening=None, **behaviours):
        self.opening, self.closed = opening, False
        self.all = [
            Check(f"toy.{n}", level, self.act(b), "Doc.", 0.5) for n, b in behaviours.items()
        ]

    @staticmethod
    def act(behaviour):
        async def check(target):
            if isinstance(behaviour, Exception):
                raise behaviour
            return await behaviour() if callable(behaviour) else behaviour

        return check

    def checks(self, settings):
        return self.all

    def describe(self, settings):
        return self.target

    @asynccontextmanager
    async def open(self, settings, run):
        if self.opening:
            raise self.opening
        self.run = run
        try:
            yield None
        finally:
            self.closed = True


async def hang():
    await asyncio.Event().wait()

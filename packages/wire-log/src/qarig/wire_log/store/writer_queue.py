"""A first-come queue for one writer at a time.

A `Condition` would wake every waiter after every fsync, and they would fight over the GIL for
longer than the fsync took. A plain lock would let the writer that just left cut in again with a
batch of one. Here each thread is woken once, by one before it. Those whose work was done for them
go in pairs, so that one wakes up while the other runs.
"""

import threading
from collections import deque
from collections.abc import Callable


class Place:
    __slots__ = ("asleep", "is_done", "turn")

    def __init__(self, is_done: Callable[[], bool]) -> None:
        self.is_done, self.asleep, self.turn = is_done, True, threading.Lock()
        self.turn.acquire()

    def wake(self) -> None:
        if self.asleep:
            self.asleep = False
            self.turn.release()


class WriterQueue:
    def __init__(self) -> None:
        self._queue: deque[Place] = deque()
        self._lock = threading.Lock()

    def join(self, is_done: Callable[[], bool] = lambda: False) -> Place:
        """Queue up without waiting. `take` must follow.

        Once `is_done` is true, only another writer's work may make it false again.
        """
        place = Place(is_done)
        with self._lock:
            if not self._queue:
                place.wake()
            self._queue.append(place)
        return place

    def take(
        self, place: Place, work: Callable[[], None], *, leave: Callable[[], None] | None = None
    ) -> None:
        """Wait for those ahead, work, and wake the next. `leave` runs first, even on Ctrl-C."""
        try:
            place.turn.acquire()
            if not place.is_done():
                work()
        finally:
            if leave:
                leave()
            with self._lock:
                queue = self._queue
                queue.remove(place)
                if queue:
                    queue[0].wake()
                if len(queue) > 1 and queue[0].is_done() and queue[1].is_done():
                    queue[1].wake()

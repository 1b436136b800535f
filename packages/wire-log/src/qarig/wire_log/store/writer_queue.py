"""A first-come queue for one writer at a time.

A `Condition` would wake every waiter after every fsync, and they would fight over the GIL for
longer than the fsync took. A plain lock would let the writer that just left cut in again with a
batch of one. Here each thread is woken once, by the one before it.
"""

import threading
from collections import deque
from collections.abc import Callable

Place = threading.Lock


class WriterQueue:
    def __init__(self) -> None:
        self._queue: deque[Place] = deque()
        self._lock = threading.Lock()

    def join(self) -> Place:
        """Queue up without waiting. `take` must follow."""
        place = threading.Lock()
        with self._lock:
            if self._queue:
                place.acquire()
            self._queue.append(place)
        return place

    def take(
        self, place: Place, work: Callable[[], None], *, leave: Callable[[], None] | None = None
    ) -> None:
        """Wait for those ahead, work, and wake the next. `leave` runs first, even on Ctrl-C."""
        try:
            place.acquire()
            work()
        finally:
            if leave:
                leave()
            with self._lock:
                first = self._queue[0] is place
                self._queue.remove(place)
                if first and self._queue:
                    self._queue[0].release()

"""A least-recently-used cache that threads share, and that computes outside its lock."""

import threading
from collections.abc import Callable, Hashable

from cachetools import LRUCache


class SharedCache[Item]:
    def __init__(self, size: int) -> None:
        self._items, self._lock = LRUCache[Hashable, Item](size), threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Item]) -> Item:
        with self._lock:
            item = self._items.get(key)
        if item is None:
            item = make()
            with self._lock:
                self._items[key] = item
        return item

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self._items.pop(key, None)

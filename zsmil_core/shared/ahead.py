"""Working ahead of a consumer, within bounds."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")


def ahead(
    make: Callable[[Item], Made], items: Iterable[Item], threads: int = 2
) -> Generator[tuple[Item, Future[Made]]]:
    """Yield each item in order with the making of it, which threads began at most `threads` items earlier."""
    waiting = deque[tuple[Item, Future[Made]]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append((item, pool.submit(make, item)))
            if len(waiting) > threads:
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()

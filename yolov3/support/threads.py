"""Work on threads, a bounded way ahead of whoever takes the results."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from yolov3.support.resources import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = usable_cores()
THREADS = min(8, CORES)
# Seven 12-megapixel photos. Decoding or drawing one takes over twice its size again.
BYTES_AHEAD = 256 * 2**20


def map_ahead(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    bytes_of: Callable[[Item], int] = lambda _: 0,
) -> Iterator[Result]:
    """Like `map`, on threads. It holds a few results at a time, and fewer if they are large."""
    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[Result]] = deque()
        sizes: deque[int] = deque()

        def oldest() -> Result:
            sizes.popleft()
            return pending.popleft().result()

        for item in items:
            size = bytes_of(item)
            while pending and sum(sizes) + size > BYTES_AHEAD:
                yield oldest()
            pending.append(pool.submit(work, item))
            sizes.append(size)
            if len(pending) > THREADS or size > BYTES_AHEAD:
                yield oldest()
        while pending:
            yield oldest()

"""Who may write to a working folder: one command, or the shards of one job array, each to its own slides."""

from collections.abc import Callable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


def take_lock(cache: Path, shard: tuple[int, int] | None, when_alone: Callable[[], None]) -> BaseFileLock:
    """Return the lock of the folder or of shard I of N, held. Raises `Timeout` if a rival is at work.

    `when_alone` is called if nobody else is, and before anybody can begin. Locks end with their process.
    """
    whole, shards = cache / "lock", cache / "shards"
    shards.mkdir(parents=True, exist_ok=True)
    own = shards / f"{shard[0]}-of-{shard[1]}" if shard else whole
    with FileLock(shards / "lock"):  # one at a time, since looking at a lock takes it for a moment
        everyone = {whole, *shards.glob("*-of-*")} - {own}
        fellows = set(shards.glob(f"*-of-{shard[1]}")) - {own} if shard else set()
        if rival := next(filter(_is_held, everyone - fellows), None):
            raise Timeout(str(rival))
        lock = FileLock(own)
        lock.acquire(blocking=False)
        if not any(map(_is_held, fellows)):
            when_alone()
    return lock


def _is_held(path: Path) -> bool:
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True

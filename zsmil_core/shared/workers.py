"""Worker processes that start alike on every system, and never outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection

import loky


def usable_cores() -> int:
    """loky heeds affinity and cgroups. Slurm may grant fewer cores without enforcing it."""
    cores: int = loky.cpu_count()
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or cores))


@contextmanager
def worker_pool(workers: int, *, threads: int = 1, start: Callable[[], object] = int) -> Iterator[Executor]:
    """loky starts fresh interpreters, as spawn does, but does not run the caller's script again in each."""
    their_end, our_end = multiprocessing.Pipe(duplex=False)
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    limits["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"  # it would take importing PyTorch for a leak, restart and warn
    pool = loky.ProcessPoolExecutor(workers, initializer=_begin, initargs=(their_end, start), env=limits)
    with closing(their_end), closing(our_end):
        try:
            with interrupt_held():
                pool.submit(int)  # starts the workers
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


def _begin(lifeline: Connection, start: Callable[[], object]) -> None:
    end_with_parent(lifeline)
    start()


def end_with_parent(lifeline: Connection) -> None:
    """End this worker when the other end of `lifeline` closes, even if its parent was killed. Ignore Ctrl-C."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def interrupt_held() -> Iterator[None]:
    """Put off Ctrl-C. Processes that start meanwhile never get it, and so print no traceback from their imports."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    resource_tracker.ensure_running()  # starting it would lift the block
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))  # other threads still get it
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)

"""Worker processes that never outlive their parent."""

import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection


def end_with_parent(lifeline: Connection) -> None:
    """End this worker when the other end of `lifeline` closes, even if its parent was killed. Ignore Ctrl-C."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()

"""Seconds on the clock, of a function or of a whole process."""

import subprocess
import time


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def seconds(*command):
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))

"""Seconds on the clock, of a function or of a whole process."""

import subprocess
import sys
import time


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def seconds(*command):
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - began

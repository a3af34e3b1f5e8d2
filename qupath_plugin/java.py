"""QuPath's Java, started through paquo, and only when it is needed."""

import locale
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from zsmil_core.shared.errors import RefusedError, cause_of

GROOVY = Path(__file__).with_name("groovy")
OLDEST = (0, 6)
ERROR = "[ERROR]"
"""What marks an error in QuPath's log."""
HOW_TO_GET = (
    "Install QuPath 0.6 or newer from qupath.github.io. If it is in an unusual place, set the environment variable "
    "PAQUO_QUPATH_DIR to its folder."
)
_OPTIONS = (
    "-Xrs",  # or Java takes Ctrl-C, and ends the process in the middle of a write
    "-Xss8m",  # Java limits the stack of the thread that starts it, and NumPy's LAPACK overruns 1 MB with a crash
    "-Djava.awt.headless=true",
    "--enable-native-access=ALL-UNNAMED",
)


class NoQuPathError(RefusedError):
    """No QuPath that zsmil can use is installed."""


def release_of(version: str) -> tuple[int, ...]:
    """Return (0, 6) for `0.6.0-rc3`."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


class QuPath:
    """The running Java. A process has one, for the rest of its life."""

    def __init__(self) -> None:
        import jpype
        from paquo import settings
        from paquo._config import to_kwargs
        from paquo.jpype_backend import find_qupath, start_jvm

        try:
            found = find_qupath(**to_kwargs(settings))
        except (ValueError, FileNotFoundError) as error:
            place = f" in {settings.qupath_dir}" if settings.qupath_dir else ""
            raise NoQuPathError(f"QuPath was not found{place}. {HOW_TO_GET}") from error
        self.folder = found.app_dir
        jar = next(self.folder.glob("qupath-core-[0-9]*.jar"), None)
        if jar is None or release_of(jar.name) < OLDEST:
            raise NoQuPathError(f"The QuPath in {self.folder} is too old to save an image safely. {HOW_TO_GET}")
        # The default collector lets the heap creep up from image to image. Java refuses to be given two.
        collector = [] if any(option.endswith("GC") for option in found.jvm_options) else ["-XX:+UseSerialGC"]
        options = [*found.jvm_options, *_OPTIONS, *collector]
        if sys.platform == "linux" and locale.setlocale(locale.LC_CTYPE) in ("C", "POSIX"):
            os.environ["LC_ALL"] = "C.UTF-8"  # as Python does for itself, or Java can open no path beyond ASCII
        try:
            self.version = str(start_jvm(lambda: found._replace(jvm_options=options)))
            self.type = jpype.JClass
            with self.log():
                import paquo.java
                import paquo.projects  # it turns QuPath's debug output on, so it comes before the next line

                paquo.java.LogManager.setWarn()
        except (OSError, RuntimeError, TypeError, ImportError) as error:
            raise NoQuPathError(f"The QuPath in {self.folder} does not start: {cause_of(error)}") from error
        self.io, self.gson = paquo.java.PathIO, paquo.java.GsonTools.getInstance()
        with self.log() as lines:
            self.type("org.slf4j.LoggerFactory").getLogger(self.io.class_).error("Checking the log")
        if not any(ERROR in line for line in lines):
            raise NoQuPathError(
                f"The QuPath in {self.folder} does not log its errors to the console, so objects that it cannot read "
                "would be lost unnoticed. Remove any logback setting from Java's options."
            )

    @contextmanager
    def log(self) -> Iterator[list[str]]:
        """Yield a list that ends up holding what QuPath logs. Some of its faults are only logged."""
        system, buffer = self.type("java.lang.System"), self.type("java.io.ByteArrayOutputStream")()
        lines: list[str] = []
        before = system.out
        system.setOut(self.type("java.io.PrintStream")(buffer, True, "UTF-8"))
        try:
            yield lines
        finally:
            system.setOut(before)
            lines += str(buffer.toString("UTF-8")).splitlines()

    def path(self, path: Path) -> Any:
        return self.type("java.io.File")(str(path)).toPath()

    @cached_property
    def heatmaps(self) -> Future[Any]:
        """Our Groovy class. It takes seconds to compile, so the first use starts that beside other work."""
        source = (GROOVY / "Heatmaps.groovy").read_text(encoding="utf-8")
        loader = self.type("groovy.lang.GroovyClassLoader")(self.io.class_.getClassLoader())

        def compiled() -> Any:
            try:
                return self.type(loader.parseClass(source))
            finally:
                self.type("java.lang.Thread").detach()

        return ThreadPoolExecutor(1).submit(compiled)


@cache
def start_qupath() -> QuPath:
    """Return the running Java. Raises `NoQuPathError`."""
    return QuPath()

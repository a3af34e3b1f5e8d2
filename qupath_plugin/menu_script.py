"""The script in a project's menu: our Groovy sources in one file, with the path of zsmil."""

import json
import shutil
import sys
import sysconfig
from pathlib import Path

from qupath_plugin.java import GROOVY
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.files import write_whole

_FIRST_LINE = "// Written by `zsmil install-script`, which replaces this file. To change it, save a copy.\n"
_SCRIPT = Path("scripts", "zsmil.groovy")
_SOURCES = ("Heatmaps.groovy", "Bridge.groovy", "Window.groovy")


def install_script(project_folder: Path) -> Path:
    path = project_folder / _SCRIPT
    if path.exists() and not _is_ours(path):
        raise RefusedError(f"{path} is not zsmil's script. Rename it, and run this again.")
    program = shutil.which("zsmil", path=sysconfig.get_path("scripts")) or Path(sys.argv[0]).absolute()
    # In ASCII, the path survives whatever encoding QuPath reads the script in.
    literal = json.dumps(str(program))[1:-1].replace("'", "\\'")
    sources = "\n".join((GROOVY / name).read_text(encoding="utf-8") for name in _SOURCES)
    write_whole(path, f"{_FIRST_LINE}{sources}\nZsmilWindow.show('{literal}', {{ println it }})\n".encode())
    return path


def remove_script(project_folder: Path) -> None:
    if (path := project_folder / _SCRIPT).exists() and _is_ours(path):
        path.unlink()


def _is_ours(path: Path) -> bool:
    return path.read_bytes().startswith(_FIRST_LINE.strip().encode())

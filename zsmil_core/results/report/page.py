"""One HTML file from a script and its data. Users' text reaches the page only as JSON, and is set only as text."""

import base64
import hashlib
from pathlib import Path

import msgspec

OPENING = b"<!doctype html>\n<!-- zsmil -->\n"
_HERE = Path(__file__).parent
_SCRIPTS = {"report": ("common.js", "viewer.js", "report.js"), "gallery": ("common.js", "gallery.js")}


def data_block(name: str, value: object) -> bytes:
    content = msgspec.json.encode(value).replace(b"<", b"\\u003c")
    return b'<script type="application/json" id="%b">%b</script>\n' % (name.encode(), content)


def page_ends(name: str) -> tuple[bytes, bytes]:
    """Return what goes before and after the data blocks of the page `name`."""
    script = "\n".join((_HERE / file).read_text("utf-8") for file in _SCRIPTS[name])
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{allowed}'"
    before = (
        f'<html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>zsmil</title><style>{(_HERE / 'style.css').read_text('utf-8')}</style></head><body>\n"
        f"{(_HERE / f'{name}.html').read_text('utf-8')}"
    )
    return OPENING + before.encode(), f"<script>{script}</script></body></html>\n".encode()

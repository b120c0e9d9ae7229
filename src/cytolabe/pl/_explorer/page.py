"""Put the page, its library and its data into one file."""

import html
import json
import zlib
from base64 import b64encode
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, BinaryIO

FORMAT_VERSION = 1

_STATIC = files(__package__) / "static"
_SCRIPT_URL = "data:text/javascript;base64,"


class Page:
    """A page being written. Its data are deflated parts, which `static/parts.js` reads by number."""

    def __init__(self, file: BinaryIO, title: str) -> None:
        self._file = file
        self._n_parts = 0
        library, notices = _library()
        modules = {
            f"explorer/{script.name}": _SCRIPT_URL + b64encode(script.read_bytes()).decode()
            for script in sorted(_STATIC.iterdir(), key=str)
            if script.name.endswith(".js")
        }
        text = Template((_STATIC / "page.html").read_text("utf-8")).substitute(
            title=html.escape(title),
            style=(_STATIC / "style.css").read_text("utf-8"),
            modules=json.dumps({"imports": modules}),
            notices=html.escape(notices),
        )
        file.write(text.encode())
        self._write("library", library)

    def store(self, deflated: bytes) -> int:
        """Add a part, and return its number."""
        self._n_parts += 1
        self._write(self._n_parts, deflated)
        return self._n_parts

    def finish(self, contents: dict[str, Any]) -> None:
        """Add the description of everything else. Packed like the rest, names cannot turn into markup."""
        text = json.dumps({"formatVersion": FORMAT_VERSION, **contents}, allow_nan=False)
        self._write("contents", zlib.compress(text.encode()))
        self._file.write(b'<template id="end"></template>\n')  # tells a whole file from one cut short

    def _write(self, name: str | int, deflated: bytes) -> None:
        self._file.write(f'<script type="text/plain" id="part-{name}">'.encode())
        self._file.write(b64encode(deflated) + b"</script>\n")


@cache
def _library() -> tuple[bytes, str]:
    """The deck.gl that pydeck bundles, deflated, and its licence notices."""
    bundle = distribution("pydeck").locate_file("pydeck/nbextension/static/index.js")
    source = Path(str(bundle)).read_text("utf-8").split("//# sourceMappingURL")[0]
    # The bundle's own comment names only a few of its packages.
    own_notices = "".join(source.partition("Bundled license")[1:]).partition("*/")[0]
    notices = (_STATIC / "licences.txt").read_text("utf-8")
    return zlib.compress(source.encode()), f"{notices}\n\n{own_notices}"

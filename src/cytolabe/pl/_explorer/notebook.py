"""Show a written page in a notebook."""

import html
from dataclasses import dataclass
from pathlib import Path

_LARGEST_INLINE = 100 * 10**6


@dataclass(frozen=True)
class Explorer:
    """A written page. It can stand for its `path`, and a notebook shows it inline."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<explorer in {self.path.name}>"

    def _repr_html_(self) -> str:
        size = self.path.stat().st_size
        if size > _LARGEST_INLINE:
            return (
                f"<p>At {size / 1e6:,.0f} MB, {html.escape(self.path.name)} is too large for a notebook. "
                "Open it in a browser, or write fewer <code>genes</code>.</p>"
            )
        # A notebook's browser may be on another machine than the file, so the frame holds the page itself.
        return (
            '<iframe title="Gene explorer" allow="clipboard-write *" '
            'style="width: 100%; height: 680px; border: 1px solid #dcd9d2; box-sizing: border-box" '
            f'srcdoc="{html.escape(self.path.read_text("utf-8"))}"></iframe>'
        )

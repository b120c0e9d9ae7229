"""Write a file or a store whole, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Lend a path beside `path`; what is written there takes its place once it is complete."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it, or name another.")
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)

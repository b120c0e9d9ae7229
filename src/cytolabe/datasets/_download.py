"""Fetch published files."""

import os
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import pooch

from .._runtime.settings import settings


def fetch(name: str, base_url: str, files: Mapping[str, str], folder: str | PathLike | None) -> list[Path]:
    """Return local copies of `files`, which maps paths under `base_url` to SHA-256 hashes.

    By default they are in the subfolder `name` of `CYTOLABE_DATA`, or else of the user's cache. A file that
    is already there is never replaced: it may be the user's own.
    """
    if folder is None:
        folder = Path(os.environ.get("CYTOLABE_DATA") or pooch.os_cache("cytolabe"), name)
    folder = Path(folder).expanduser()
    paths = [folder / Path(remote).name for remote in files]
    for path, (remote, sha256) in zip(paths, files.items(), strict=True):
        if not path.exists():
            try:
                pooch.retrieve(
                    base_url + remote, f"sha256:{sha256}", path.name, folder, progressbar=settings.progress
                )
            except OSError as error:
                needed = "".join(f"\n  {base_url}{remote}" for remote in files)
                raise OSError(
                    f"Could not download {path.name} ({error}). Put these files in {folder}, "
                    f"or pass a `folder` that has them:{needed}"
                ) from error
        elif pooch.file_hash(str(path)) != sha256:
            raise ValueError(
                f"{path} is not the published file: its SHA-256 hash differs. "
                f"Remove it, or replace it with {base_url}{remote}."
            )
    return paths

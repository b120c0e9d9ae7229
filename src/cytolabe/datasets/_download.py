"""Fetch published files."""

import math
import os
import time
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import pooch
import requests

from .._runtime.files import drafted
from .._runtime.progress import progress

_SECONDS_BEFORE_RETRIES = (1, 4)  # outlasts a dropped connection, and soon tells a user who is offline
_SECONDS_OF_SILENCE = 30  # after which a connection counts as lost
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}  # any other refusal would only be repeated
_MEGABYTE = 1_000_000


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
                _download_checked(base_url + remote, sha256, path)
            except OSError as error:
                needed = "".join(f"\n  {base_url}{remote}" for remote in files)
                raise OSError(
                    f"Could not download {path.name} ({error}). Put these files in {folder}, "
                    f"or pass a `folder` that has them:{needed}"
                ) from error
        elif pooch.file_hash(str(path)) != sha256:
            raise ValueError(
                f"{path} is not the published file: its SHA-256 hash differs, so it was edited or cut short. "
                f"Remove it, or replace it with {base_url}{remote}."
            )
    return paths


def _download_checked(url: str, sha256: str, path: Path) -> None:
    """Create `path` once it is known to be right, with the permissions of any new file of the user's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with drafted(path) as draft:
        _download_with_retries(url, draft)
        if (found := pooch.file_hash(str(draft))) != sha256:
            raise ValueError(
                f"What came from {url} is not the published file, and was not kept: its "
                f"{draft.stat().st_size:,} bytes have the SHA-256 hash {found} instead of {sha256}. "
                "A proxy or a login page may have answered in the server's place. Try another network, "
                f"or download the file in a browser and put it in {path.parent}."
            )


def _download_with_retries(url: str, path: Path) -> None:
    for seconds in _SECONDS_BEFORE_RETRIES:
        try:
            return _download(url, path)
        except requests.RequestException as error:
            if error.response is not None and error.response.status_code not in _PASSING_STATUSES:
                raise
        time.sleep(seconds)
    return _download(url, path)


def _download(url: str, path: Path) -> None:
    with requests.get(url, stream=True, timeout=_SECONDS_OF_SILENCE) as response, path.open("wb") as file:
        response.raise_for_status()
        megabytes = math.ceil(int(response.headers.get("Content-Length", 0)) / _MEGABYTE)
        file.writelines(progress(response.iter_content(_MEGABYTE), f"{path.name} (MB)", total=megabytes))

import hashlib
import os
import stat
import sys

import pytest

from cytolabe._runtime import progress
from cytolabe.datasets import _download

CONTENT = bytes(range(256)) * 20
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def fetch(server, tmp_path, monkeypatch):
    monkeypatch.setattr(_download, "_SECONDS_BEFORE_RETRIES", (0, 0))
    server.files = {"counts.bin": CONTENT}
    return lambda: _download.fetch("set", server.url, {"counts.bin": SHA256}, tmp_path / "set")[0]


@pytest.mark.parametrize("faults", [[503], ["cut short"], [429, "cut short"]])
def test_a_passing_fault_is_outlasted(server, fetch, faults):
    server.faults = list(faults)
    path = fetch()
    assert path.read_bytes() == CONTENT
    assert len(server.asked) == len(faults) + 1
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("fault", "n_attempts"), [(503, 3), ("cut short", 3), (404, 1), (403, 1)])
def test_a_lasting_fault_is_given_up_on(server, fetch, tmp_path, fault, n_attempts):
    server.faults = [fault] * 10
    with pytest.raises(OSError, match=r"Could not download counts\.bin"):
        fetch()
    assert len(server.asked) == n_attempts
    assert not list((tmp_path / "set").iterdir())


def test_a_wrong_download_is_explained_and_not_kept(server, fetch, tmp_path):
    server.files = {"counts.bin": b"Please log in"}
    with pytest.raises(ValueError, match=r"is not the published file.*13 bytes.*login page") as error:
        fetch()
    for fact in (server.url, SHA256, hashlib.sha256(b"Please log in").hexdigest(), str(tmp_path / "set")):
        assert fact in str(error.value)
    assert not list((tmp_path / "set").iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no umask")
@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_others_may_read_a_download_as_they_may_any_new_file(fetch, umask):
    earlier = os.umask(umask)
    try:
        path = fetch()
    finally:
        os.umask(earlier)
    assert stat.S_IMODE(path.stat().st_mode) == 0o666 & ~umask
    assert path.parent.stat().st_mode & 0o777 == 0o777 & ~umask


def test_the_bar_does_not_flood_a_log(fetch, monkeypatch, capsys):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_SHOWING", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_DRAWINGS", 0)
    monkeypatch.setattr(_download, "_MEGABYTE", 16)
    fetch()
    assert capsys.readouterr().err.count("counts.bin") == 1

"""Settings, messages, progress bars and checks of options."""

import builtins
import logging
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import tqdm.std

import cytolabe as cyl
from cytolabe._runtime import options, tasks
from cytolabe._runtime.messages import logger
from cytolabe._runtime.progress import progress

WRONG = {
    "memory": [0, -1, 8, "4GB", None, True, np.nan, np.inf],
    "n_jobs": [0, 1.5, "2", None, True],
    "progress": ["no", 0, None],
    "verbosity": ["loud", 5, -1, None, [2]],
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_setting_is_refused_and_changes_nothing(name):
    before = repr(cyl.settings)
    for value in WRONG[name]:
        with pytest.raises(ValueError, match=rf"^settings\.{name}="):
            setattr(cyl.settings, name, value)
    with pytest.raises(AttributeError):
        setattr(cyl.settings, name[:-1], 1)
    assert repr(cyl.settings) == before


def test_whole_numbers():
    assert options.whole_number("k", np.int8(3)) == 3
    assert options.whole_number("k", 0, lowest=0) == 0
    for value in (0, 2.5, True, "3", None):
        with pytest.raises(ValueError, match=r"^k=.* must be a positive whole number"):
            options.whole_number("k", value)


@pytest.mark.parametrize(("verbosity", "shown"), [("info", "ab"), (2, "ab"), ("warning", "b"), (0, "")])
def test_verbosity(monkeypatch, caplog, verbosity, shown):
    monkeypatch.setattr(cyl.settings, "verbosity", verbosity)
    logger.info("a")
    logger.warning("b")
    assert "".join(caplog.messages) == shown


def test_messages_are_printed_once_whether_or_not_logging_is_configured(capsys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        logger.info("plain")
        logger.warning("careful")
        assert capsys.readouterr() == ("", "plain\nWARNING: careful\n")
        patch.setattr(builtins, "__IPYTHON__", True, raising=False)
        logger.info("notebook")
        assert capsys.readouterr() == ("notebook\n", "")
        logging.basicConfig(format="mine: %(message)s")
        logger.info("configured")
        assert capsys.readouterr() == ("", "mine: configured\n")


@pytest.fixture
def drawings(monkeypatch, capsys):
    """What a bar writes during 100 steps of a second each."""
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(tqdm.std, "time", lambda: clock.now)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)

    def run():
        for _ in progress(range(100), "Working"):
            clock.now += 1
        return capsys.readouterr().err.count("/100")

    return run


def test_a_bar_is_drawn_often_on_a_terminal_and_seldom_in_a_file(drawings, monkeypatch):
    assert drawings() == 3
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert drawings() > 90


def test_a_bar_needs_a_total():
    with pytest.raises(TypeError, match="needs a total"):
        progress(iter("abc"), "Working")


def test_bars_can_be_switched_off_and_tasks_have_none(drawings, monkeypatch):
    assert tasks.compute([tasks.task(drawings)]) == [0]
    monkeypatch.setenv("TQDM_DISABLE", "1")
    assert drawings() == 0
    monkeypatch.setenv("TQDM_DISABLE", "0")
    assert drawings() > 0
    monkeypatch.setattr(cyl.settings, "progress", False)
    assert drawings() == 0

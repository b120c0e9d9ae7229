"""docs/errors.md and the messages in the source agree."""

import ast
import re
from pathlib import Path

import pytest

import cytolabe as cyl

PAGE = Path(__file__).parents[1] / "docs" / "errors.md"
pytestmark = pytest.mark.skipif(not PAGE.exists(), reason="needs the manual's source")


def nodes():
    for path in Path(cyl.__file__).parent.rglob("*.py"):
        yield from ast.walk(ast.parse(path.read_text("utf-8")))


def text(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def quoted():
    first_cells = re.findall(r"^\| (.*?) \|", PAGE.read_text("utf-8"), re.MULTILINE)
    return re.findall(r"`(.+?)`", " ".join(first_cells))


def test_every_message_is_on_the_page():
    calls = (node for node in nodes() if isinstance(node, ast.Call) and node.args)
    messages = [
        text(call.args[0]) for call in calls if re.search(r"Error$|\.warn(ing)?$", ast.unparse(call.func))
    ]
    phrases = quoted()
    assert len(messages) > 100
    assert [m for m in messages if len(m.split()) > 6 and not any(phrase in m for phrase in phrases)] == []


def test_every_phrase_on_the_page_is_in_a_message():
    source = "\n".join(map(text, nodes()))
    assert [phrase for phrase in quoted() if phrase not in source] == []

import doctest
import inspect
import re
from pathlib import Path

import pytest

import cytolabe as cyl

MODULES = [getattr(cyl, name) for name in cyl.__all__ if inspect.ismodule(getattr(cyl, name))]
PUBLIC = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}
LOADERS = [
    name
    for name in cyl.datasets.__all__
    if "folder" in inspect.signature(getattr(cyl.datasets, name)).parameters
]
README = Path(__file__).parents[1] / "README.md"


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_example_runs(name, request, tmp_path, monkeypatch):
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    source = "".join(example.source for example in test.examples if not example.options.get(doctest.SKIP))
    assert f".{PUBLIC[name].__name__}(" in source, f"{name} has no example that calls it"
    if any(f".{loader}(" in source for loader in LOADERS):
        monkeypatch.setenv("CYTOLABE_DATA", str(request.getfixturevalue("real_data").resolve()))
    monkeypatch.chdir(tmp_path)
    try:
        doctest.DebugRunner(verbose=False).run(test)
    except doctest.UnexpectedException as error:
        raise error.exc_info[1] from None  # as itself, so that missing data are recognised
    except doctest.DocTestFailure as error:
        pytest.fail(f"{error.example.source}gave {error.got}instead of {error.example.want}")


def test_readme_example_runs(tmp_path, monkeypatch):
    (source,) = re.findall(r"```python\n(.*?)```", README.read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(source, names)
    record = names["cells"].uns["atlas"]
    assert record["held_out_r"] > 0.8 > 0.1 > abs(record["shuffled_r"])
    assert {path.name for path in tmp_path.iterdir()} == {
        "verdict.png",
        "embryo.png",
        "embryo.html",
        "ellipses.png",
    }

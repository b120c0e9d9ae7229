import doctest
import subprocess
import sys

import pytest

import cytolabe as cyl

MODULES = (cyl.tl, cyl.get, cyl.pl, cyl.datasets, cyl.geometry)
PUBLIC = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}


@pytest.mark.filterwarnings("ignore:From 0.4 .update", "ignore:The inplace keyword")
@pytest.mark.parametrize("name", [name for name, function in PUBLIC.items() if ">>>" in function.__doc__])
def test_docstring_example_runs(name):
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_cores_work_on_arrays_alone():
    script = (
        "import importlib, pkgutil, sys, cytolabe.fusion, cytolabe.transport\n"
        "for core in (cytolabe.fusion, cytolabe.transport):\n"
        "    for module in pkgutil.iter_modules(core.__path__, core.__name__ + '.'):\n"
        "        if not module.name.endswith('cuda'):\n"
        "            importlib.import_module(module.name)\n"
        "print([name for name in ('anndata', 'mudata', 'matplotlib') if name in sys.modules])"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )

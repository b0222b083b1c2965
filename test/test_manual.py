"""What `help()`, an editor and a type checker tell a user."""

import ast
import doctest
import inspect
import runpy
import subprocess
import sys
import typing

import pytest

import fastpool
from backends import ROOT
from fastpool import _functions, _signatures
from fastpool._families import MODULES, POOLINGS

USER_SCRIPT = ROOT / "test/typed/user_script.py"


def is_ours(value):
    is_callable = inspect.isfunction(value) or inspect.isclass(value)
    return is_callable and value.__module__.startswith("fastpool")


PUBLIC = {
    name: getattr(module, name)
    for module in (fastpool, fastpool.functional, fastpool.nn)
    for name in module.__all__
    if is_ours(vars(module).get(name))
}


def test_every_public_name_has_a_docstring_of_its_own():
    assert {*POOLINGS, *MODULES, "enable", "convert"} <= set(PUBLIC)
    assert len({each.__doc__ for each in PUBLIC.values()}) == len(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_gives_the_arguments_and_an_example_that_runs(name):
    docstring = inspect.getdoc(PUBLIC[name])
    for argument in inspect.signature(PUBLIC[name]).parameters:
        assert f"\n    {argument}: " in docstring
    example = doctest.DocTestParser().get_doctest(docstring, {}, name, None, None)
    assert any(f"{name}(" in step.source for step in example.examples)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_a_subclass_of_a_module_has_its_own_signature():
    class Halving(fastpool.nn.MaxPool2d):
        def __init__(self, ceil_mode=False):
            super().__init__(2, ceil_mode=ceil_mode)

    assert list(inspect.signature(Halving).parameters) == ["ceil_mode"]


def declared_types():
    """For each pooling function, the protocol that a type checker takes it for."""
    for line in ast.parse(inspect.getsource(fastpool.functional)).body:
        names = [each.id for each in ast.walk(line) if isinstance(each, ast.Name)]
        names = [name for name in names if name in POOLINGS]
        if isinstance(line, ast.Assign) and names:
            made = typing.get_type_hints(getattr(_functions, line.value.func.attr))["return"]
            yield from zip(names, typing.get_args(made) or [made], strict=True)


def test_declared_signatures_are_the_real_ones():
    classes = ast.parse(inspect.getsource(_signatures)).body
    overloads = {each.name: each.body for each in classes if isinstance(each, ast.ClassDef)}
    declared = dict(declared_types())
    assert set(declared) == set(POOLINGS)
    for name, protocol in declared.items():
        real = inspect.signature(PUBLIC[name]).parameters
        defaults = [each.default for each in real.values() if each.default is not each.empty]
        for overload in overloads[protocol.__name__]:
            assert [each.arg for each in overload.args.args] == ["self", *real]
            given = map(ast.literal_eval, overload.args.defaults)
            assert all(a is ... or a == b for a, b in zip(given, defaults, strict=True))


def test_a_users_script_runs_and_type_checks(tmp_path):
    runpy.run_path(str(USER_SCRIPT))
    cache = f"--cache-dir={ROOT}/build/mypy-of-a-user"
    command = [sys.executable, "-m", "mypy", "--strict", cache, USER_SCRIPT]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

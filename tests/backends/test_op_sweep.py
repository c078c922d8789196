"""Every op, type and rounding mode gives plain Python's results by way of Huawei's compiler."""

import itertools

import pytest
from op_sweep import differences, operations, sweep, types_of
from shipping import shipped
from support import TARGETS

import tilelang_ascend as tile

pytestmark = pytest.mark.needs("vendor")

ONE_TRY = tile.Options(backend="bishengir", multibuffer=False)
AT_ONCE = 12  # its compile time grows faster than a kernel's length


def in_groups(functions):
    rest = iter(functions.items())
    while group := dict(itertools.islice(rest, AT_ONCE)):
        yield group


@pytest.mark.parametrize(("target", "name"), [(t, name) for t in TARGETS for name in types_of(t)])
def test_huaweis_compiler(target, name):
    def compile_(*arguments, **consts):
        return sweep.compile(*arguments, target=target, options=ONE_TRY, **consts)

    for group in in_groups(operations(name, target)):
        assert differences(name, group, compile_) == {}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["float32", "int32"])
def test_huaweis_library(name, target):
    def compile_(*arguments, **consts):
        return shipped(sweep.compile(*arguments, target=target, **consts), "hivm")

    functions = {key: f for key, f in operations(name, target).items() if ", " not in key}
    if (name, target) == ("int32", "950"):
        with pytest.raises(tile.CompileError, match="power of integers"):
            differences(name, {"pow": functions.pop("pow")}, compile_)
    assert differences(name, functions, compile_) == {}

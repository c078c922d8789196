"""Run by test_launcher.py."""

import json
import struct

import numpy as np
import pytest
import torch

import tilelang_ascend as tile
from tilelang_ascend.device.building import Folder, ship

f16, f32 = np.float16, np.float32
LAUNCH = "aclrtLaunchKernelWithHostArgs"
ROWS = tile.Spec((tile.Size("rows", max=5000), 32), f32)


@tile.kernel
def scale(X, Out, factor, count):
    for m in tile.grid(X.shape[0], 8):
        Out[m, :] = X[m, :] * factor + count


@tile.kernel
def two_launches(A, B, C):
    for m in tile.grid(A.shape[0], 16):
        C[m, :] = tile.exp(A[m, :] @ B[:, :])
    for m in tile.grid(A.shape[0], 8):
        C[m, :] += 1


@pytest.fixture
def build(cann, tmp_path):
    def build(program, route):
        folder = Folder(tmp_path)
        written = [
            *folder.write_sources(ship(program, route, None).export),
            *folder.write_binaries(),
        ]
        cann()
        return tile.load_built(written[1])

    return build


def npu(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="npu")


def test_order_stream_and_argument_bytes(build, cann, tmp_path):
    kernel, x, out = build(scale.compile(ROWS, ROWS, 1.0, 1), "hivm"), npu(20, 32), npu(20, 32)
    stream = torch.npu.Stream()
    stream.npu_stream = 2**40 + 7
    with torch.npu.stream(stream):
        kernel(x, out, 0.5, -3)
    load, find, launch = cann()
    size = (tmp_path / "scale.o").stat().st_size
    assert load == ["aclrtBinaryLoadFromData", str(size), "2", "41415246"]
    assert find == ["aclrtBinaryGetFunction", "scale"]
    block = struct.pack("<QQQf4xqq", 0, x.data_ptr(), out.data_ptr(), 0.5, -3, 20)
    assert launch == [LAUNCH, "3", str(2**40 + 7), block.hex()]
    kernel(npu(4000, 32), npu(4000, 32), 0.5, 1)
    assert [call[:3] for call in cann()] == [[LAUNCH, "48", "0"]]
    kernel(npu(0, 32), npu(0, 32), 0.5, 1)
    assert cann() == []


def test_the_grid_follows_the_sizes(build, cann):
    build(scale.compile(ROWS, ROWS, 1.0, 1), "hfusion")(npu(1001, 32), npu(1001, 32), 1.0, 1)
    assert struct.unpack("<3i", bytes.fromhex(cann()[-1][3])[-12:]) == (126, 1, 1)


def test_a_library_is_called_by_its_host_function(build, cann):
    x, out = npu(20, 32), npu(20, 32)
    build(scale.compile(ROWS, ROWS, 1.0, 1), "pto")(x, out, 1.0, 1)
    block = struct.pack("<QQQ", 0, x.data_ptr(), out.data_ptr())
    assert cann() == [["launch_any", "3", "0", block.hex()]]


def test_launches_in_order_with_workspace_and_sync_address(build, cann, tmp_path, monkeypatch):
    specs = tile.Spec((32, 16), f16), tile.Spec((16, 16), f16), tile.Spec((32, 16), f32)
    kernel = build(two_launches.compile(*specs), "hivm")
    arguments = npu(32, 16, dtype=torch.half), npu(16, 16, dtype=torch.half), npu(32, 16)
    made, empty = [], torch.empty
    monkeypatch.setattr(torch, "empty", lambda *a, **k: made.append(empty(*a, **k)) or made[-1])
    kernel(*arguments)
    mixed, plain = (call for call in cann() if call[0] == LAUNCH)
    (workspace,) = (tensor for tensor in made if tensor.device.type == "npu")
    described = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("*.json"))]
    assert workspace.numel() == max(fields["workspace_bytes"] for fields in described) > 0
    pointers = [tensor.data_ptr() for tensor in arguments]
    assert mixed[1::2] == [
        "2",
        struct.pack("<5Q", 0xABCDEF0000, workspace.data_ptr(), *pointers).hex(),
    ]
    assert plain[1::2] == ["4", struct.pack("<5Q", 0xABCDEF0000, 0, *pointers).hex()]


def test_other_strides_go_through_a_copy(build, cann):
    x, out = npu(32, 20).T, npu(20, 32)
    build(scale.compile(ROWS, ROWS, 1.0, 1), "hivm")(x, out, 1.0, 1)
    _, first, second = struct.unpack_from("<3Q", bytes.fromhex(cann()[-1][3]))
    assert first != x.data_ptr() and second == out.data_ptr()


def test_it_refuses_what_the_emulator_refuses(build, cann):
    program = scale.compile(ROWS, ROWS, 1.0, 1)
    kernel, x = build(program, "hivm"), npu(20, 32)
    for arguments in [
        (x, npu(20, 32), 1.0),
        (x, npu(21, 32), 1.0, 1),
        (x, npu(20, 31), 1.0, 1),
        (x, npu(20, 32, dtype=torch.half), 1.0, 1),
        (npu(5001, 32), npu(5001, 32), 1.0, 1),
        (x, npu(20, 32), 1.0, 1.5),
        (x[:10], x[5:15], 1.0, 1),
        (x, npu(1, 32).expand(20, 32), 1.0, 1),
    ]:
        with pytest.raises(tile.TileError) as emulated:
            program(*arguments)
        with pytest.raises(tile.TileError) as built:
            kernel(*arguments)
        assert str(built.value) == str(emulated.value)
    with pytest.raises(tile.TileError, match="on an NPU, not on cpu"):
        kernel(torch.zeros(20, 32), x, 1.0, 1)
    assert cann() == []


def test_errors_of_the_runtime(build, monkeypatch):
    kernel = build(scale.compile(ROWS, ROWS, 1.0, 1), "hivm")
    arguments = npu(20, 32), npu(20, 32), 1.0, 1
    monkeypatch.setenv("STAND_IN_CHIP", "Ascend950PR_9589")
    with pytest.raises(tile.TileError, match="built for Ascend910B1, but this device is Ascend950"):
        kernel(*arguments)
    monkeypatch.setenv("STAND_IN_CHIP", "Ascend910B1")
    for name in ("aclrtBinaryLoadFromData", "aclrtBinaryGetFunction", LAUNCH):
        monkeypatch.setenv("STAND_IN_FAILS", name)
        with pytest.raises(tile.TileError, match=f"`{name}` failed with error 507011. the stand"):
            kernel(*arguments)


def test_missing_and_foreign_files(build, tmp_path):
    build(scale.compile(ROWS, ROWS, 1.0, 1), "hivm")
    (tmp_path / "scale.o").unlink()
    with pytest.raises(tile.TileError, match="only where CANN is installed"):
        tile.load_built(tmp_path / "scale.json")
    for text, message in (("[]", "not a launch description"), ('{"format": 9}', "later release")):
        (tmp_path / "scale.json").write_text(text)
        with pytest.raises(tile.TileError, match=message):
            tile.load_built(tmp_path / "scale.json")

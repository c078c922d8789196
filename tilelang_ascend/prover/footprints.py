"""What each instruction reads and writes. One that is not listed here leaves its line undecided."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..ir import tile
from ..ir.core import Op, Value
from ..ir.effects import accesses
from ..ir.elementwise import ELEMENTWISE
from ..ir.numerics import SCALE_GROUP
from ..ir.ops import MATMUL, MATMULS, SCALES
from ..ir.types import Vector
from ..target.chips import FRACTAL_ROWS, Chip
from .terms import Num, Terms, all_of, at_most, equal
from .views import View

_ZERO, _ONE = Num.of(0), Num.of(1)
_LARGEST_SIDE = 4095  # of one product
_COPIES = {"memref.copy", *(f"hivm.hir.{name}" for name in ("load", "store", "copy"))}
_REFORMATS = {f"hivm.hir.{name}" for name in ("nd2nz", "nz2nd", "fixpipe")}
# Each operand has the shape of the result, but along an axis where one of the two has one element.
_LANEWISE = {
    *(f"hivm.hir.{entry.hivm}" for entry in ELEMENTWISE.values() if entry.hivm),
    *(f"hivm.hir.{name}" for name in ("vcast", "vbrc", "vreduce", "vcumsum", "vcumprod")),
    *(f"hivm.hir.{name}" for name in ("vsort", "vflip", "vtranspose", "varange", "debug")),
}


class Unfollowed(Exception):
    """The prover cannot say what this op touches."""


@dataclass(frozen=True)
class Touch:
    """Every element of `view`. `atomic` names how a write combines with what is there."""

    view: View
    writes: bool
    atomic: str = ""


class Footprints:
    def __init__(self, terms: Terms, chip: Chip, known: Callable[[Value], Any]) -> None:
        self.terms, self.chip, self.known = terms, chip, known

    def view(self, value: Value) -> View:
        found = self.known(value)
        if not isinstance(found, View):
            raise Unfollowed("the prover cannot tell which buffer this is")
        return found

    def of(self, op: Op) -> list[Touch]:
        name, custom = op.name, tile.custom_op(op)
        if name in ("memref.load", "memref.store", "memref.atomic_rmw"):
            whole = self.view(op["src" if name == "memref.load" else "dst"])
            one = whole.element([*map(self.known, op.group("indices"))])
            atomic = f"kind {op.attrs['kind']}" if name == "memref.atomic_rmw" else ""
            return [Touch(one, name != "memref.load", atomic)]
        if name in ("vector.transfer_read", "vector.transfer_write"):
            return [self._register(op)]
        if name in _COPIES or custom is tile.COPY_PACKED:
            return self._copy(op)
        if name in _REFORMATS:
            return self._reformat(op)
        if custom is tile.COPY_WINDOW:
            return self._window(op)
        if name in MATMULS:
            return self._product(op)
        if custom is tile.HISTOGRAM:
            return [Touch(self.view(value), writes) for value, writes in accesses(op)]
        if name in _LANEWISE or (custom and custom is not tile.COMPARE_AND_SWAP):
            return self._lanewise(op)
        if name == "hivm.hir.vgather" or name == "vector.gather":
            raise Unfollowed("its positions are data")
        raise Unfollowed(f"the prover does not know what `{name}` touches")

    def _lanewise(self, op: Op) -> list[Touch]:
        results = [self.view(value) for value in op.group("dst")]
        touches = [Touch(view, True) for view in results]
        touches += [Touch(self.view(value), True) for value in op.group("temp")]
        order = op.attrs.get("permutation") or op.attrs.get("transpose")
        for value in (value for value, writes in accesses(op) if not writes):
            view = self.view(value)
            sizes = [view.sizes[axis] for axis in order] if order else view.sizes
            for size, other in zip(sizes, results[0].sizes) if results else ():
                if 1 not in (size.constant, other.constant):
                    fault = "this takes {} elements along an axis, but gives {}"
                    results[0] = results[0].demanding(equal(size, other), fault, size, other)
            touches.append(Touch(view, False))
        return [Touch(results[0], True), *touches[1:]] if results else touches

    def _copy(self, op: Op) -> list[Touch]:
        source, target = self.view(op["src"]), self.view(op["dst"])
        for size, other in zip(source.sizes, target.sizes):
            claim, fault = equal(size, other), "this copies {} elements along an axis into {}"
            source, target = (x.demanding(claim, fault, size, other) for x in (source, target))
        touches = [Touch(source, False), Touch(target, True, _atomic(op))]
        if op.group("pad_value") and target.sizes and target.strides[-1].constant == 1:
            # The padding fills each row out to 32 bytes.
            left = self.known(op["left_padding_num"]) if op.group("left_padding_num") else _ZERO
            unit = Num.of(256 // target.bits)
            length = self.terms.divide(left + target.sizes[-1] + unit - 1, unit)[0] * unit
            sizes = (*target.sizes[:-1], length)
            touches.append(Touch(replace(target, offset=target.offset - left, sizes=sizes), True))
        return touches

    def _matrix(self, view: View, corner: tuple[Num, Num], shape: tuple[Num, Num]) -> View:
        """A window of a plain matrix. Of one in fractals, all of it, if that holds the window."""
        if len(view.sizes) < 4:
            rank = len(view.sizes)
            plain = replace(
                view, sizes=(_ONE, *view.sizes)[-2:], strides=(_ZERO, *view.strides)[-2:]
            )
            if rank > 2 and any(size.constant != 1 for size in view.sizes[:-2]):
                raise Unfollowed("the prover does not follow batches of matrices")
            return plain.part(corner, shape, (_ONE, _ONE))
        layout = self.chip.layouts.get(view.space if isinstance(view.space, str) else "GM", "zN")
        outer = view.sizes[:2][:: -1 if layout[1] == "N" else 1]
        inner = view.sizes[2:][:: 1 if layout[0] == "z" else -1]
        room = [a * b for a, b in zip(outer, inner)]
        fits = all_of(at_most(0, x) for x in (*corner, *shape))
        fits &= all_of(at_most(at + size, end) for at, size, end in zip(corner, shape, room))
        fault = f"{{}} x {{}} elements from ({{}}, {{}}) do not fit {view.owner} of {{}} x {{}}"
        empty = equal(shape[0], 0) | equal(shape[1], 0)
        return view.demanding(empty | fits, fault, *shape, *corner, *room)

    def _reformat(self, op: Op) -> list[Touch]:
        source, target = self.view(op["src"]), self.view(op["dst"])
        plain = (source if op.name.endswith("nd2nz") else target).sizes
        if len(plain) == 4:
            plain = plain[1] * FRACTAL_ROWS, plain[0] * plain[3]
        rows, columns = (_ONE, *plain)[-2:]
        dual, origin = op.case("dual_dst_mode"), (_ZERO, _ZERO)
        whole = rows * (1 + (dual == "ROW_SPLIT")), columns * (1 + (dual == "COLUMN_SPLIT"))
        whole = (whole[1], whole[0]) if op.case("dma_mode") == "nz2dn" else whole
        touches = [
            Touch(self._matrix(source, origin, whole), False),
            Touch(self._matrix(target, origin, (rows, columns)), True, _atomic(op)),
        ]
        return touches + [Touch(target, True)] * bool(op.group("pad_value"))

    def _window(self, op: Op) -> list[Touch]:
        source, *numbers = op.group("src")
        row, column, to_row, to_column, rows, columns = map(self.known, numbers)
        shape = (columns, rows) if tile.TRANSPOSE in op.attrs else (rows, columns)
        return [
            Touch(self._matrix(self.view(source), (row, column), (rows, columns)), False),
            Touch(self._matrix(self.view(op["dst"]), (to_row, to_column), shape), True),
        ]

    def _product(self, op: Op) -> list[Touch]:
        m, k, n = (self.known(op[side]) for side in "mkn")
        shapes = {"a": (m, k), "b": (k, n), "dst": (m, n)}
        for side in (side for side in "ab" if op.attrs.get(f"{side}_transpose")):
            shapes[side] = shapes[side][1], shapes[side][0]
        if op.name != MATMUL:
            groups = self.terms.divide(k + SCALE_GROUP - 1, Num.of(SCALE_GROUP))[0]
            shapes |= dict(zip(SCALES, [(m, groups), (groups, n)]))
        views = {
            side: self._matrix(self.view(op[side]), (_ZERO, _ZERO), shape)
            for side, shape in shapes.items()
        }
        if op["a"].memref.memory == "L0A":
            small = all_of(at_most(side, _LARGEST_SIDE) for side in (m, k, n))
            fault = f"a product of {{}} x {{}} x {{}} exceeds the Cube's {_LARGEST_SIDE}"
            views["dst"] = views["dst"].demanding(small, fault, m, k, n)
        touches = [Touch(view, side == "dst") for side, view in views.items()]
        return touches + [Touch(self.view(value), False) for value in op.group("bias")]

    def _register(self, op: Op) -> Touch:
        """Lanes may reach into the padding of a row, so only the buffer limits them."""
        writes = op.name.endswith("write")
        view, register = (
            self.view(op["dst" if writes else "src"]),
            op["value"] if writes else op.result,
        )
        at = [self.known(index) for index in op.group("indices")]
        shape = register.type.shape if isinstance(register.type, Vector) else ()
        axes = [("d", len(at) - len(shape) + n) for n in range(len(shape))]
        axes = op.attrs["permutation_map"].results if "permutation_map" in op.attrs else axes
        sizes = [Num.of(size or 0) for size in shape]
        if op.group("mask") and len(shape) == 1 and isinstance(self.known(op["mask"]), Num):
            sizes = [
                self.terms.maximum(self.terms.minimum(self.known(op["mask"]), sizes[0]), _ZERO)
            ]
        elif op.group("mask") or not all(op.attrs.get("in_bounds", [False] * len(shape))):
            raise Unfollowed("the prover does not follow this register's mask")
        strides = tuple(view.strides[x[1]] if isinstance(x, tuple) else _ZERO for x in axes)
        offset = view.offset + sum(index * stride for index, stride in zip(at, view.strides))
        return Touch(replace(view, offset=offset, sizes=tuple(sizes), strides=strides), writes)


def _atomic(op: Op) -> str:
    return op.case("atomic_kind", "none").replace("none", "")

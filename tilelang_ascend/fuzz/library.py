"""Draws calls of the library: sorts, shapes, random numbers, and the types that only store."""

from __future__ import annotations

import math

from .expressions import FLOATS, INEXACT, SMALL, Dims, Expressions, Span, Term, most, tamed

_SHARE = 0.12  # of all terms
_WORDS = {"float32": "int32", "int32": "uint32", "uint32": "int32", "float16": "int16"}


class Library(Expressions):
    def term(self, dims: Dims, dtype: str, depth: int) -> Term:
        if depth <= 0 or not dims or not self.chance(_SHARE):
            return super().term(dims, dtype, depth)
        forms = [self._sorted, self._best, self._taken, self._flipped, self._stacked, self._viewed]
        forms += [self._classified, self._multiplied, self._quantised, self._packed]
        forms += [self._drawn] * self.chance(0.3)  # it takes long to compile
        forms += [self._narrow_product] * 3 * (self.cube and len(dims) == 2)
        found = self.pick(forms)(dims, dtype, depth - 1)
        return Term(found.text, min(found.bound, 1)) if dtype == "bool" else found

    def _along(self, dims: Dims) -> tuple[int, Dims]:
        """An axis, and `dims` with another size along it."""
        axis = self.random.randrange(len(dims))
        return axis, (*dims[:axis], self.dim(dims[:axis] + dims[axis + 1 :]), *dims[axis + 1 :])

    def _sorted(self, dims: Dims, dtype: str, depth: int) -> Term:
        how = f"{self.random.randrange(len(dims))}, {self.chance(0.5)}"
        if self.chance(0.5):
            x = self.term(dims, dtype, depth)
            return Term(f"tile.sort({x.text}, {how})", x.bound)
        x = self.term(dims, self.pick(self.dtypes), depth)
        return self.converted(Term(f"tile.argsort({x.text}, {how})", 512), "int32", dtype)

    def _best(self, dims: Dims, dtype: str, depth: int) -> Term:
        axis = self.random.randrange(len(dims))
        k = dims[axis]
        wider = dims if isinstance(k, Span) else (*dims[:axis], k + 5, *dims[axis + 1 :])
        x = self.term(wider, dtype, depth)
        both = f"tile.topk({x.text}, {most(k)}, {axis})"
        positions = self.converted(Term(f"{both}[1]", 512), "int32", dtype)
        return self.pick([Term(f"{both}[0]", x.bound), positions])

    def _taken(self, dims: Dims, dtype: str, depth: int) -> Term:
        axis, table = self._along(dims)
        x, length = self.term(table, dtype, depth), table[axis]
        size = f"{length}.size" if isinstance(length, Span) else length
        positions = f"{self.term(dims, self.pick(['int32', 'int64']), depth - 1).text} % {size}"
        positions += f" - {size}" * self.chance(0.3)
        return Term(f"tile.take_along_axis({x.text}, {positions}, {axis})", x.bound)

    def _flipped(self, dims: Dims, dtype: str, depth: int) -> Term:
        x = self.term(dims, dtype, depth)
        return Term(f"tile.flip({x.text}, {self.pick([None, *range(len(dims))])})", x.bound)

    def _stacked(self, dims: Dims, dtype: str, depth: int) -> Term:
        a, b = self.term(dims, dtype, depth), self.term(dims[1:], dtype, depth - 1)
        axis = self.random.randrange(len(dims))
        both = f"tile.stack([{a.text}, tile.broadcast_to({b.text}, {dims})], {axis})"
        kept = f"tile.squeeze(tile.max({both}, axis={axis}, keepdims=True), {axis})"
        return Term(kept if len(dims) < 3 else a.text, max(a.bound, b.bound))

    def _viewed(self, dims: Dims, dtype: str, depth: int) -> Term:
        """There and back, since a NaN's bits are not defined."""
        x = self.term(dims, dtype, depth)
        between = self.pick([_WORDS.get(dtype, "uint8"), "uint8", "int4"])
        text = f"{x.text}.view(tile.{between}).view(tile.{dtype})"
        return x if dtype == "bool" else Term(text, x.bound)

    def _classified(self, dims: Dims, dtype: str, depth: int) -> Term:
        source = self.pick(self.dtypes)
        name, x = self.pick(["sign", "isinf", "isfinite"]), self.term(dims, source, depth)
        found = Term(
            f"tile.{name}({x.text})", 1 if x.bound < INEXACT or name != "sign" else INEXACT
        )
        return self.converted(found, source if name == "sign" else "bool", dtype)

    def _multiplied(self, dims: Dims, dtype: str, depth: int) -> Term:
        """Products of integers wrap, and so do not depend on their order."""
        wider, axis = self._with_axis(dims, self.dim(dims))
        if len(wider) > 3 or self.chance(0.5):
            text = f"tile.cumprod({self.term(dims, 'int32', depth).text} | 1, {len(dims) - 1})"
        else:
            text = f"tile.prod({self.term(wider, 'int32', depth).text} | 1, {axis})"
        return self.converted(Term(f"({text} % 5)", SMALL), "int32", dtype)

    def _drawn(self, dims: Dims, dtype: str, depth: int) -> Term:
        seed = self.pick([*self.scope.counters, str(self.random.getrandbits(63))])
        offsets = self.term(dims, self.pick(["int32", "int64"]), 0)
        text = f"(tile.random({seed}, {offsets.text}) * 4)"
        return self.converted(Term(text, INEXACT), "float32", dtype)

    def _quantised(self, dims: Dims, dtype: str, depth: int) -> Term:
        narrow = self.pick(["int4", "float4_e2m1", "float8_e8m0"])
        x = f"{self.term(dims, self.pick(self.dtypes), depth).text}.astype(tile.{narrow})"
        x = self.pick([x, x, f"({x} * {x})", f"tile.flip({x})", f"tile.sort({x})"])
        return self.converted(Term(x, INEXACT), narrow, dtype)

    def _stored(self, dims: Dims, narrow: str) -> str:
        """A tile of an argument. Four-bit rows start at a byte, so they are read whole."""
        *rows, last = dims
        extent = last.extent if isinstance(last, Span) else last
        whole = isinstance(last, Span) and last.block % 2
        if whole and math.prod(map(most, rows)) * extent > self.most_elements:
            return f"{self.term(dims, 'int32', 0).text}.astype(tile.{narrow})"
        axes = [self.window(dim) for dim in rows]
        name = f"In{len(self.parameters)}"
        sizes = ", ".join(str(size) for size in (*(n for _, n in axes), extent))
        self.parameters[name] = f'given("{narrow}", {sizes})'
        items = [item for item, _ in axes]
        if whole:
            return f"{name}[{', '.join([*items, ':'])}][..., {last}]"
        return f"{name}[{', '.join([*items, ':' if isinstance(last, int) else last.name])}]"

    def _packed(self, dims: Dims, dtype: str, depth: int) -> Term:
        narrow = self.pick(["int4", "float4_e2m1"])
        return self.converted(Term(self._stored(dims, narrow), SMALL), narrow, dtype)

    def _narrow_product(self, dims: Dims, dtype: str, depth: int) -> Term:
        """Of int4; or with scales, where the chip has float8."""
        (m, n), k = dims, self.pick([8, 32, 50, 64, 100])
        if not self.float8 or self.chance(0.3):
            text = f"({self._stored((m, k), 'int4')} @ {self._stored((k, n), 'int4')})"
            return self.converted(Term(text, k * SMALL**2), "int32", dtype)
        narrow, groups = self.pick(["float4_e2m1", *FLOATS[3:]]), -(-k // 32)
        a, b = (
            self.converted(
                tamed(self.term(shape, "float16", depth - 1), "float16"), "", narrow
            ).text
            if self.chance(0.3)
            else self._stored(shape, narrow)
            for shape in ((m, k), (k, n))
        )
        scales = (
            f"(1 + ({self.term(shape, 'int32', 0).text} & 1)).astype(tile.float8_e8m0)"
            for shape in ((m, groups), (groups, n))
        )
        text = f"tile.scaled_matmul({a}, {next(scales)}, {b}, {next(scales)})"
        return self.converted(Term(text, 4 * k * SMALL**2), "float32", dtype)

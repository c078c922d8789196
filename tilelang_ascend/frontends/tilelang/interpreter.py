"""Runs the statements of a `T.prim_func`.

It differs from a tile kernel in that a name bound in a loop or a run-time branch ends with it, and
in that `A[i, j]` is a place when it is passed to an operation, and a value anywhere else.
"""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from ...errors import CompileError
from ...ir.index import Index, lower, maximum, product, upper
from ...ir.sizes import Requirement, is_formula, require
from ...lang import dtypes
from ...tracer import loops
from ...tracer.arithmetic import where
from ...tracer.coercion import as_condition
from ...tracer.control import JUMPED
from ...tracer.expressions import OPERATORS, Frame, choice
from ...tracer.functions import astype
from ...tracer.loops import STOPPED, Counted
from ...tracer.outside.calls import bind, inlines
from ...tracer.python_builtins import has_traced
from ...tracer.statements import Closure, Interpreter
from ...tracer.text.source import source_of
from ...tracer.values import ACTIVE, Int, builder, integer
from . import buffers, parallel, two_cores
from .buffers import Region, Store, Variable, scalar
from .parallel import Linear, axes_of
from .rules.tables import MOST_BLOCKS
from .state import Axis, current, make_scalar
from .symbols import Symbolic, settled


@dataclass(frozen=True)
class Operation:
    """`T.name`, whose meaning depends on the dialect of the kernel that calls it."""

    name: str

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        state = current()
        if self.name not in state.table:
            raise CompileError(
                f"T.{self.name} is not supported in the {state.settings.dialect} dialect"
            )
        two_cores.check_operation(self.name, [*args, *keywords.values()])
        return state.table[self.name](*args, **keywords)


@dataclass(frozen=True)
class Macro:
    __wrapped__: Any

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if isinstance(self.__wrapped__, Closure):  # defined inside the kernel
            return self.__wrapped__(*args, **keywords)
        return _inline(self.__wrapped__, args, keywords)


@dataclass(frozen=True)
class Launch:
    """`with T.Kernel(...)`; `names` turns the block's position into what `as` binds."""

    extents: tuple[Index, ...]
    names: Callable[[tuple[Any, ...]], Any]


@dataclass(frozen=True)
class Parallel:
    extents: tuple[Index, ...]


@dataclass(frozen=True)
class Condition:
    """`with T.If(test)`."""

    test: Any


def if_then_else(test: Any, then: Any, otherwise: Any) -> Any:
    """A call that is written in the kernel evaluates only the side that is taken."""
    return _select(test, lambda: then, lambda: otherwise)


def _truth(value: Any) -> Any:
    return astype(value, dtypes.bool_)


def _select(test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if axes_of(test):
        with _masked(test):
            sides = then(), otherwise()
        return where(test, *sides)
    if current().axes and not isinstance(as_condition(test), bool):
        with _masked(test):
            return where(test, then(), otherwise())
    return choice(test, then, otherwise)


@contextmanager
def _masked(test: Any) -> Iterator[None]:
    state = current()
    outer, test = state.mask, _truth(test)
    state.mask = test if outer is None else outer & test
    yield
    state.mask = outer


@contextmanager
def _inside(counters: list[tuple[Any, Index, Any]]) -> Iterator[None]:
    state = current()
    outer, state.loops = state.loops, state.loops + counters
    try:
        yield
    finally:
        state.loops = outer


def _limit_blocks(count: Index) -> None:
    most = MOST_BLOCKS.value
    if isinstance(count, int) and count > most:
        raise CompileError(
            f"a launch has at most {most:,} blocks, not {count:,}. Let each take more tiles."
        )
    if upper(count) > most and is_formula(count):
        require(ACTIVE.get().function, Requirement(count, "<=", most))


def _inline(function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    source, signature = source_of(function), inspect.signature(function, follow_wrapped=False)
    frame = Frame(source, bind(signature, args, keywords), function, builder().loc)
    return Script(frame).run(source.tree.body)


class Script(Interpreter):
    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.stmt):
            current().loaded.clear()
        value = super().visit(node)
        if isinstance(value, Symbolic):
            with self.at(node):
                return settled(value, current().sizes)
        return value

    def place(self, node: ast.expr) -> Any:
        """The value of `node`, except that an element is not read."""
        with self.at(node):
            if isinstance(node, ast.Name):
                return settled(super().visit_Name(node), current().sizes)
            if isinstance(node, ast.IfExp) and isinstance(test := self.visit(node.test), bool):
                return self.place(node.body if test else node.orelse)
            if not isinstance(node, ast.Subscript):
                return self.visit(node)
            owner, subscript = self._holder(node.value), self.visit(node.slice)
            if isinstance(owner, Variable):
                return scalar(owner)
            if not isinstance(owner, Store):
                return owner[subscript]
            subscript = two_cores.local(owner, subscript)
            return parallel.load(owner, subscript) if axes_of(subscript) else owner.at(subscript)

    def _holder(self, node: ast.expr) -> Any:
        return super().visit_Name(node) if isinstance(node, ast.Name) else self.visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        return scalar(super().visit_Name(node))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return scalar(self.place(node))

    def visit_Call(self, node: ast.Call) -> Any:
        function = self.visit(node.func)
        if function is if_then_else and len(node.args) == 3:
            return self._choose(*node.args)
        takes_places = isinstance(function, Operation | Macro) or self._is_helper(function)
        if isinstance(function, Operation):
            if function.name == "loop_break":
                return self.visit_Break(node)  # type: ignore[arg-type]
            make_scalar([] if function.name in _LOOPS else current().axes)
        value = self.place if takes_places else self.visit
        args = [
            item
            for arg in node.args
            for item in (self.visit(arg.value) if isinstance(arg, ast.Starred) else [value(arg)])
        ]
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            given = value(keyword.value)
            keywords.update({keyword.arg: given} if keyword.arg else given)
        held = [*args, *keywords.values()]
        traced = has_traced(held) or any(isinstance(x, Store | Region | Variable) for x in held)
        if self._is_helper(function):
            inlined = traced and inlines(function, traced)
            return _inline(function, args, keywords) if inlined else function(*args, **keywords)
        return self.call(function, args, keywords)

    def _is_helper(self, function: Any) -> bool:
        """Whether `function` is a plain Python function of the author's."""
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            return False
        return function.__module__.partition(".")[0] not in ("tilelang_ascend", "numpy", "torch")

    def operate(self, symbol: ast.AST, *operands: Any) -> Any:
        if len(operands) == 2 and type(symbol) in (ast.Add, ast.Sub, ast.Mult):
            found = parallel.linear_result(getattr(operator, OPERATORS[type(symbol)]), *operands)
            if found is not None:
                return found
        whole = all(isinstance(x, Int | int | Linear) for x in operands)
        if isinstance(symbol, ast.Div) and whole and has_traced(operands):
            symbol = ast.FloorDiv()  # as in C
        return super().operate(symbol, *operands)

    def _choose(self, test: ast.expr, then: ast.expr, otherwise: ast.expr) -> Any:
        return _select(self.visit(test), lambda: self.visit(then), lambda: self.visit(otherwise))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        return self._choose(node.test, node.body, node.orelse)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not) and axes_of(value := self.visit(node.operand)):
            return ~_truth(value)
        return super().visit_UnaryOp(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if not current().axes:
            return super().visit_BoolOp(node)
        result, both = self.visit(node.values[0]), isinstance(node.op, ast.And)
        for operand in node.values[1:]:
            if has_traced(result):
                with _masked(result):
                    left, right = (_truth(x) for x in (result, self.visit(operand)))
                result = left & right if both else left | right
            elif bool(result) == both:
                result = self.visit(operand)
        return result

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.at(target):
            holder = self._assigned(target)
            if isinstance(holder, Variable) and not isinstance(value, Variable):
                make_scalar(current().axes)
                two_cores.check_write(holder)
                holder.set(value)
            elif isinstance(holder, Store) and isinstance(target, ast.Subscript):
                subscript = two_cores.local(holder, self.visit(target.slice))
                two_cores.check_write(holder)
                if current().axes:
                    parallel.assign(holder, subscript, value)
                else:
                    source = (
                        buffers.read(buffers.region(value)) if buffers.is_array(value) else value
                    )
                    buffers.write(holder.at(subscript), source)
            else:
                super().assign(target, value)

    def _assigned(self, target: ast.expr) -> Any:
        if isinstance(target, ast.Subscript):
            return self._holder(target.value)
        scope: Any = self.frame
        while isinstance(target, ast.Name) and isinstance(scope, Frame):
            if target.id in scope.variables:
                return scope.variables[target.id]
            scope = scope.outer
        return None

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        new = self.operate(node.op, self.visit(node.target), self.visit(node.value))
        self.assign(node.target, new)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.visit(node.value))

    def _scoped(self, action: Callable[[], Any]) -> None:
        before = dict(self.frame.variables)
        action()
        flags = {name: value for name, value in self.frame.variables.items() if name[0] == "<"}
        self.frame.variables = before | flags

    def _branch(self, test: Any, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        if axes_of(test):
            for condition, side in ((test, then), (~_truth(test), otherwise)):
                with _masked(condition):
                    self._scoped(side)
        elif has_traced(test):
            super()._branch(test, lambda: self._scoped(then), lambda: self._scoped(otherwise))
        else:
            super()._branch(test, then, otherwise)

    def visit_Break(self, node: ast.Break) -> None:
        make_scalar(current().axes)
        super().visit_Break(node)

    def visit_Continue(self, node: ast.Continue) -> None:
        make_scalar(current().axes)
        super().visit_Continue(node)

    def _repeat(self, loop: Any, body: Callable[[Any], None], breaks: bool = False) -> None:
        def once(item: Any) -> None:
            self._unless(STOPPED, lambda: self._scoped(lambda: body(item)))
            self.frame.variables[JUMPED] = False

        before = self.frame.variables
        loops.run(loop, before, [STOPPED] if breaks else [], [], self._with(once))
        self.frame.variables = before

    def _bind_names(self, target: ast.expr, value: Any) -> None:
        for name in ast.walk(target):
            self.frame.variables |= {name.id: None} if isinstance(name, ast.Name) else {}
        single = isinstance(target, ast.Tuple | ast.List) and not isinstance(value, tuple | list)
        self.assign(target, [value] if single else value)

    def visit_For(self, node: ast.For) -> None:
        loop = self.visit(node.iter)
        if isinstance(loop, Parallel):
            return self._parallel(node, loop)

        extent = loop.count if isinstance(loop, Counted) else 0
        if isinstance(loop, range) and (loop.start, loop.step) == (0, 1):
            extent = len(loop)
        first, count = two_cores.share_of(node, extent)
        if count != extent:
            whole = loop.item if isinstance(loop, Counted) else integer
            loop = Counted(count, lambda at: whole(first + at))

        def body(item: Any) -> None:
            self._bind_names(node.target, item)
            with _inside([(node, extent, item)]):
                self.block(node.body)

        breaks = any(
            isinstance(inner, ast.Break) or getattr(inner, "attr", "") == "loop_break"
            for inner in ast.walk(node)
        )
        return self._repeat(loop, body, breaks)

    def _parallel(self, node: ast.For, loop: Parallel) -> None:
        state = current()
        make_scalar(state.axes)
        nest, extents = [(node.target, len(loop.extents))], list(loop.extents)
        while inner := self._only_parallel(node, [target for target, _ in nest]):
            node, loop = inner
            nest.append((node.target, len(loop.extents)))
            extents += loop.extents
        sizes = [size if lower(size) >= 0 else maximum(size, 0) for size in extents]
        shares = [two_cores.share_of((node, at), size) for at, size in enumerate(sizes)]
        axes = [Axis((node, at), count) for at, (_, count) in enumerate(shares)]
        serial = [a for a in axes if a.key in state.facts.scalar_axes or a.extent == 1]

        def body(found: dict[Axis, Any]) -> None:
            if len(found) < len(serial):
                axis = serial[len(found)]
                return self._repeat(
                    Counted(axis.extent, integer), lambda i: body(found | {axis: i})
                )
            values = [
                found[axis] + integer(first) if axis in found else Linear(first, {axis: 1})
                for axis, (first, _) in zip(axes, shares)
            ]
            counters = [(axis.key, size, i) for axis, size, i in zip(axes, sizes, values)]
            for target, count in nest:
                self._bind_names(target, values[0] if count == 1 else values[:count])
                values = values[count:]
            state.axes = [axis for axis in axes if axis not in found]
            try:
                with _inside(counters):
                    return self.block(node.body)
            finally:
                state.axes, state.mask = [], None

        if 0 not in sizes:
            self._scoped(lambda: body({}))

    def _only_parallel(self, node: ast.For, outer: list[ast.expr]) -> tuple[Any, Parallel] | None:
        """The loop that is the whole body of `node`, if the two make one rectangular nest."""
        inner = node.body[0]
        if len(node.body) > 1 or not isinstance(inner, ast.For):
            return None
        names = [
            {name.id for part in parts for name in ast.walk(part) if isinstance(name, ast.Name)}
            for parts in (outer, [inner.iter])
        ]
        loop = None if names[0] & names[1] else self.visit(inner.iter)
        return (inner, loop) if isinstance(loop, Parallel) else None

    def visit_With(self, node: ast.With) -> None:
        item, rest = node.items[0], node.body
        if node.items[1:]:
            rest = [ast.copy_location(ast.With(items=node.items[1:], body=node.body), node)]
        manager = self.visit(item.context_expr)

        def body(entered: Any) -> None:
            if item.optional_vars:
                self._bind_names(item.optional_vars, entered)
            self.block(rest)

        if isinstance(manager, Launch):
            _limit_blocks(product(manager.extents))
            grid = loops.grid(tuple(map(integer, manager.extents)), None)
            self._repeat(grid, lambda position: body(manager.names(position)))
        elif isinstance(manager, Condition):
            sides = [side.body for side in rest if isinstance(side, ast.With)]
            if len(sides) != len(rest) or len(sides) > 2:
                raise CompileError("T.If holds a `with T.Then():`, and then at most a T.Else")
            then, otherwise = [*sides, []][:2]
            self._branch(manager.test, lambda: self.block(then), lambda: self.block(otherwise))
        else:
            with manager as entered:
                body(entered)


_LOOPS = ("serial", "unroll", "grid", "Pipelined")

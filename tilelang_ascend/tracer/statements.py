"""Runs a kernel's statements, and inlines the functions that it calls.

A `break`, `continue` or `return` under a run-time condition becomes flags, kept as variables
whose names no Python program can have, which guard the statements after it.
"""

from __future__ import annotations

import ast
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from ..errors import CompileError
from ..ir.types import I1
from ..lang.dispatch import PRIMITIVES
from ..lang.markers import Memory
from . import by_hand, control, loops, python_builtins
from .coercion import as_condition, fail_unless
from .control import JUMPED, Variables
from .expressions import OPERATORS, Evaluator, Frame
from .loops import STOPPED
from .outside import calls, native
from .outside.libraries import package_of
from .scalars import any_of, as_bool
from .text.source import source_of
from .values import ACTIVE, Array, NeedsConstant, Tile, Traced, Unset, builder, integer, now

RETURNED, RESULT, GOING = "<returned>", "<result>", "<going>"
MOST_STATEMENTS = 100_000
_PEELED_WHILE_ITERATIONS = 64


def _own_nodes(nodes: list[Any]) -> Iterator[ast.AST]:
    """All nodes under `nodes`, without those of nested functions and comprehensions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes(node.ifs)  # where `:=` binds a name of the function's
        elif not isinstance(node, ast.FunctionDef | ast.Lambda):
            yield from _own_nodes(list(ast.iter_child_nodes(node)))


def _written(loop: ast.For | ast.While) -> tuple[list[str], list[str]]:
    """The names that a loop rebinds, and those that it only updates with `+=` and the like."""
    nodes = list(_own_nodes([loop]))
    targets = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    stores = [n for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)]
    assigned = dict.fromkeys(node.id for node in stores if node not in targets)
    assigned |= dict.fromkeys(node.name for node in nodes if isinstance(node, ast.FunctionDef))
    updated = dict.fromkeys(node.id for node in stores if node.id not in assigned)
    if any(isinstance(node, ast.Return) for node in nodes):
        assigned |= dict.fromkeys([STOPPED, RETURNED, RESULT])
    elif any(isinstance(node, ast.Break) for node in nodes):
        assigned[STOPPED] = None
    return list(assigned), list(updated)


def run_function(function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    """Trace a call of a Python function."""
    ACTIVE.get().guards.definition(function)
    source, signature = source_of(function), inspect.signature(function, follow_wrapped=False)
    caller = builder().loc if builder().loc.statement else None
    frame = Frame(source, calls.bind(signature, args, keywords), function, caller)
    return Interpreter(frame).run(source.tree.body)


class Closure:
    """A `def` or a lambda inside a kernel. Whoever calls it, its body is traced."""

    def __init__(self, maker: Interpreter, node: ast.Lambda | ast.FunctionDef) -> None:
        self._kind, self._frame, self._node = type(maker), maker.frame, node
        self._signature = maker.signature_of(node.args)
        self.__name__ = getattr(node, "name", "<lambda>")

    def reachable(self) -> list[Any]:
        return [self._frame, *(p.default for p in self._signature.parameters.values())]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        frame, node, variables = (
            self._frame,
            self._node,
            calls.bind(self._signature, args, keywords),
        )
        inside = self._kind(Frame(frame.source, variables, frame, builder().loc, node.lineno))
        if isinstance(node, ast.Lambda):
            return inside.run([ast.copy_location(ast.Return(node.body), node.body)])
        if ACTIVE.get().python:
            names = (name for name in _own_nodes(node.body) if isinstance(name, ast.Name))
            inside.frame.own_names = {name.id for name in names if type(name.ctx) is ast.Store}
        return inside.run(node.body)


class Interpreter(Evaluator):
    def run(self, body: list[ast.stmt]) -> Any:
        self.frame.variables |= {JUMPED: False, STOPPED: False, RETURNED: False}
        frames = ACTIVE.get().frames
        frames.append(self.frame)
        try:
            self.block(body)
        finally:
            frames.pop()
        result = self.frame.variables.get(RESULT)
        if isinstance(result, Unset):
            raise NeedsConstant(f"the result of this call {result.reason}")
        if self.frame.variables[RETURNED] is False:
            return None
        if result is not None:
            message = "this call returns a value on some paths, but here it reached its end"
            fail_unless(self.frame.variables[RETURNED], message)
        return result

    def block(self, statements: list[ast.stmt]) -> None:
        trace = ACTIVE.get()
        for at, statement in enumerate(statements):
            if self.frame.variables[JUMPED] is not False:
                with self.at(statement):
                    self._unless(JUMPED, lambda: self.block(statements[at:]))  # noqa: B023
                return
            self.frame.statement = statement.lineno
            trace.statements += 1
            self.visit(statement)

    def _unless(self, flag: str, action: Callable[[], None]) -> None:
        def settle(value: bool) -> None:
            self.frame.variables[flag] = value
            if value:
                self.frame.variables[JUMPED] = True
            else:
                self._forget_result()
                action()

        self._branch(self.frame.variables[flag], lambda: settle(True), lambda: settle(False))

    def _forget_result(self) -> None:
        """On a path that has not returned, the result is no second name of any tile."""
        if isinstance(self.frame.variables.get(RESULT), Tile):
            self.frame.variables[RESULT] = False

    def _with(self, action: Callable[..., Any]) -> Callable[..., Variables]:
        """`action` as a function from variables to variables."""

        def body(variables: Variables, *args: Any) -> Variables:
            self.frame.variables = dict(variables)
            action(*args)
            return self.frame.variables

        return body

    def _branch(self, test: Any, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        condition = as_condition(test)
        if isinstance(condition, bool):
            (then if condition else otherwise)()
        else:
            sides = self._with(then), self._with(otherwise)
            self.frame.variables = control.branch(condition, self.frame.variables, *sides)

    def visit_If(self, node: ast.If) -> None:
        test = self.visit(node.test)
        self._branch(test, lambda: self.block(node.body), lambda: self.block(node.orelse))

    def _iteration(self, body: list[ast.stmt]) -> None:
        if ACTIVE.get().statements > MOST_STATEMENTS:
            raise CompileError(f"unrolling this loop takes over {MOST_STATEMENTS:,} statements")
        self.block(body)
        self.frame.variables[JUMPED] = False

    def _after_loop(self, node: ast.For | ast.While, variables: Variables) -> None:
        stopped, returned = variables[STOPPED], variables[RETURNED]
        self.frame.variables = variables | {JUMPED: returned, STOPPED: returned}
        if node.orelse:  # a jump in there is one of the loop outside
            self._branch(stopped, lambda: None, lambda: self.block(node.orelse))

    def visit_For(self, node: ast.For) -> None:
        def enter(item: Any) -> None:
            self.assign(node.target, item)
            self._iteration(node.body)

        def body(item: Any) -> None:
            self._unless(STOPPED, lambda: enter(item))
            self.frame.variables[JUMPED] = False

        loop, before = self.whole(node.iter), self.frame.variables
        if isinstance(loop, Array) and loop.ndim:
            loop = loops.Counted(loop.dims[0], lambda at, rows=loop: rows[integer(at)])  # type: ignore[misc]
        assigned, updated = _written(node)
        if RESULT in assigned and RESULT not in before:
            before = before | {RESULT: self._result_stand_in(node)}
        self._after_loop(node, loops.run(loop, before, assigned, updated, self._with(body)))

    @staticmethod
    def _result_stand_in(loop: ast.AST) -> Any:
        """What a loop carries until it returns: `False` promotes to any number or tile."""
        returns = [node for node in _own_nodes([loop]) if isinstance(node, ast.Return)]
        return False if any(node.value for node in returns) else None

    def visit_While(self, node: ast.While) -> None:
        def test(variables: Variables) -> Any:
            self.frame.variables = variables
            if variables[STOPPED] is False:
                return self.visit(node.test)
            self._branch(
                variables[STOPPED], lambda: keep(False), lambda: keep(self.visit(node.test))
            )
            return self.frame.variables.pop(GOING)

        def keep(going: Any) -> None:
            self.frame.variables[GOING] = as_bool(going)

        def body() -> None:
            self.frame.variables[STOPPED] = False
            self._forget_result()
            self._iteration(node.body)

        assigned, updated = _written(node)
        if RESULT in assigned:
            self.frame.variables.setdefault(RESULT, self._result_stand_in(node))
        trace = ACTIVE.get()
        binds = any(isinstance(part, ast.NamedExpr) for part in ast.walk(node.test))

        def body_then_test() -> None:
            body()
            going = as_bool(test(self.frame.variables))
            self.frame.variables[GOING] = going

        def at_run_time(going: Any, test_has_effects: bool) -> Variables:
            if not test_has_effects:
                loop = control.Loop(self.frame.variables, assigned, updated)
                return loop.repeated(test, self._with(body))
            # Such a test runs once for each trip, and the first has run already.
            variables = self.frame.variables | {GOING: as_bool(going)}
            loop = control.Loop(variables, [*assigned, GOING], updated)
            after = loop.repeated(operator.itemgetter(GOING), self._with(body_then_test))
            return after | {GOING: False}

        for trips in itertools.count():
            statements, going = trace.statements, test(self.frame.variables)
            if not isinstance(going, Traced) and not as_condition(going):
                return self._after_loop(node, self.frame.variables)
            must_stop = isinstance(going, Traced) or trips == loops.MOST_UNROLLED
            if must_stop or trips == _PEELED_WHILE_ITERATIONS:
                variables = self.frame.variables
                try:
                    after = at_run_time(going, binds or trace.statements > statements)
                except NeedsConstant:
                    if must_stop:
                        raise
                    self.frame.variables = variables  # and go on unrolling
                else:
                    return self._after_loop(node, after)
            body()

    def visit_Break(self, node: ast.Break) -> None:
        self.frame.variables |= {JUMPED: True, STOPPED: True}

    def visit_Continue(self, node: ast.Continue) -> None:
        self.frame.variables[JUMPED] = True

    def visit_Return(self, node: ast.Return) -> None:
        result = node.value and self.visit(node.value)
        self.frame.variables |= {JUMPED: True, STOPPED: True, RETURNED: True, RESULT: result}

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Assert(self, node: ast.Assert) -> None:
        condition = as_condition(self.visit(node.test))
        if condition is True:
            return
        message = "an assertion failed" + (f": {self._message(node.msg)}" if node.msg else "")
        if condition is False:
            if ACTIVE.get().is_certain:
                raise CompileError(message)
            condition = builder().constant(False, I1)  # the branch may never be taken
        builder().op("cf.assert", (), {"msg": message}, condition=condition)

    def _message(self, node: ast.expr) -> str:
        try:
            return str(self.whole(node))
        except NeedsConstant:  # a device's assertion prints fixed text
            return ast.unparse(node)

    def visit_Raise(self, node: ast.Raise) -> None:
        error = node.exc and self.visit(node.exc)
        if any(region.kind == "branch" for region in ACTIVE.get().regions):
            raise CompileError("a kernel cannot `raise` at run time; use `assert`")
        raise CompileError(f"the kernel raised {error!r}")

    def visit_Try(self, node: ast.Try) -> None:
        """An error ends a launch, so nothing can be caught. But a decorator may tidy up."""
        passes_on = all(isinstance(handler.body[-1], ast.Raise) for handler in node.handlers)
        if not (passes_on and hasattr(self.frame.outer, "__wrapped__")):
            raise CompileError("a kernel cannot contain `try`")
        self.block(node.body + node.orelse)
        jumped, self.frame.variables[JUMPED] = self.frame.variables[JUMPED], False
        self.block(node.finalbody)
        self.frame.variables[JUMPED] = any_of([jumped, self.frame.variables[JUMPED]])

    def visit_With(self, node: ast.With) -> None:
        with ExitStack() as stack:
            for item in node.items:
                entered = stack.enter_context(self.whole(item.context_expr))
                if item.optional_vars:
                    self.assign(item.optional_vars, entered)
            self.block(node.body)

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                native.write(operator.delitem, self.visit(target.value), self.visit(target.slice))
            elif isinstance(target, ast.Name):
                self.assign(target, Unset("was deleted"))
            else:
                raise CompileError("a kernel can only delete a name or an item")

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self.closure(node)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.visit(decorator), [function], {})
        self.frame.variables[node.name] = function

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        memory = self.visit(node.annotation)
        memory = self.visit(_parsed(memory, node)) if isinstance(memory, str) else memory
        if node.value:
            value = self.visit(node.value)
            self.assign(
                node.target, by_hand.pin(value, memory) if isinstance(memory, Memory) else value
            )
        elif isinstance(memory, Memory):
            raise CompileError("a pin needs a value: write `x: tile.UB = ...`")

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Subscript):
            owner, index = self._store_target(target), self.visit(target.slice)
            self._set_item(owner, index, self._updated(self.item(owner, index), node))
        elif isinstance(target, ast.Attribute):
            owner = self.visit(target.value)
            self._set_attribute(
                owner, target.attr, self._updated(self.attribute(owner, target.attr), node)
            )
        else:
            self.assign(target, self._updated(self.visit(target), node))

    def _updated(self, old: Any, node: ast.AugAssign) -> Any:
        function = getattr(operator, f"__i{OPERATORS[type(node.op)]}__")
        return native.natively(function, old, self.visit(node.value))

    def _store_target(self, target: ast.Subscript) -> Any:
        start, owner = now(), self.visit(target.value)
        is_read = isinstance(target.value, ast.Subscript | ast.Attribute | ast.Call | ast.IfExp)
        if is_read and isinstance(owner, Tile) and owner.storage.birth > start:
            raise CompileError(
                f"`{ast.unparse(target.value)}` is a value, not a view, so this store would be "
                "lost. Use one subscript on the array itself, as in `Out[i, :] = x`."
            )
        return owner

    @staticmethod
    def _set_item(owner: Any, index: Any, value: Any) -> None:
        if isinstance(owner, Array):
            owner[native.as_is(index)] = value
        else:
            native.write(operator.setitem, owner, index, value)

    @staticmethod
    def _set_attribute(owner: Any, name: str, value: Any) -> None:
        if isinstance(owner, Traced):
            raise CompileError("a kernel cannot assign to an attribute of a tile")
        native.write(setattr, owner, name, value)

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.at(target):
            if isinstance(target, ast.Name):
                self.frame.variables[target.id] = value
                self.frame.variables.pop(control.assigned_flag(target.id), None)
            elif isinstance(target, ast.Subscript):
                self._set_item(self._store_target(target), self.visit(target.slice), value)
            elif isinstance(target, ast.Attribute):
                self._set_attribute(self.visit(target.value), target.attr, value)
            else:
                assert isinstance(target, ast.Tuple | ast.List)
                self._unpack(target.elts, list(native.as_is(value)))

    def _unpack(self, targets: list[ast.expr], values: list[Any]) -> None:
        for at, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(values) >= len(targets) - 1:
                end = len(values) - (len(targets) - at - 1)
                values[at:end] = [values[at:end]]
        if len(values) != len(targets):
            raise CompileError(f"cannot unpack {len(values)} values into {len(targets)} names")
        for target, value in zip(targets, values):
            self.assign(target.value if isinstance(target, ast.Starred) else target, value)

    def closure(self, node: ast.Lambda | ast.FunctionDef) -> Any:
        return Closure(self, node)

    def signature_of(self, node: ast.arguments) -> inspect.Signature:
        kind, empty = inspect.Parameter, inspect.Parameter.empty
        named = node.posonlyargs + node.args
        defaults = [empty] * (len(named) - len(node.defaults)) + self.items(node.defaults)
        found = [
            kind(a.arg, kind.POSITIONAL_OR_KEYWORD, default=d) for a, d in zip(named, defaults)
        ]
        found += [kind(node.vararg.arg, kind.VAR_POSITIONAL)] if node.vararg else []
        for arg, default in zip(node.kwonlyargs, node.kw_defaults):
            found.append(
                kind(arg.arg, kind.KEYWORD_ONLY, default=self.visit(default) if default else empty)
            )
        found += [kind(node.kwarg.arg, kind.VAR_KEYWORD)] if node.kwarg else []
        return inspect.Signature(found)

    def call(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        traced = python_builtins.has_traced([*args, *keywords.values()])
        function, args, keywords = calls.unwrapped(function, args, keywords, traced)
        if isinstance(function, Closure):
            return function(*args, **keywords)
        if function is getattr:
            return self.attribute(*args)
        if function is hasattr:
            return self._has_attribute(*args)
        if function is globals:
            scope = self.frame
            while isinstance(scope, Frame):
                scope = scope.outer
            return ACTIVE.get().guards.adopt(scope.__globals__)
        if (function in (eval, exec) and not args[1:]) or (
            function in (locals, vars, dir) and not args
        ):
            raise CompileError(f"`{function.__name__}` cannot see a kernel's variables")
        if function is super and not args:
            owner = next(iter(self.frame.variables.values()))
            return super(ACTIVE.get().guards.variable(self.frame.outer, "__class__"), owner)
        if replacement := python_builtins.replacement(function, args, keywords):
            return replacement(*args, **keywords)
        if traced and (package := package_of(function)) in ("numpy", "torch"):
            name = function.__name__
            cure = f"tile.{name}" if name in PRIMITIVES else "the tile.* functions"
            raise NeedsConstant(f"{package}.{name} cannot run on the device; use {cure}")
        if calls.inlines(function, traced):
            return run_function(function, args, keywords)
        if calls.is_lookup(function) and not keywords:
            return native.read(function, *args)
        return native.natively(function, *args, **keywords)

    @staticmethod
    def _has_attribute(owner: Any, name: str) -> bool:
        if isinstance(owner, Traced) or not ACTIVE.get().guards.is_outside(owner):
            return hasattr(python_builtins.stand_in(owner), name)
        return bool(native.read(hasattr, owner, name))


def _parsed(text: str, at: ast.AST) -> ast.expr:
    node = ast.parse(text, mode="eval").body
    for part in ast.walk(node):
        ast.copy_location(part, at)
    return node

"""The Python syntax that later releases accept in a kernel."""

from __future__ import annotations

import ast
import functools
from typing import Any

import triton.language as tl
from triton.compiler import code_generator

from ....errors import Location


def location_in(generator: Any) -> Location:
    """Of the expression that Triton's code generator is at."""
    node = generator.cur_node
    return Location(generator.file_name, generator.begin_line + getattr(node, "lineno", 1))


class CodeGenerator(code_generator.CodeGenerator):  # type: ignore[misc]
    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        """Chains, which end at the first constant that decides them."""
        decisive, tensors = isinstance(node.op, ast.Or), []
        for operand in node.values:
            value = self.visit(operand)
            if isinstance(value, tl.tensor):
                tensors.append(value)
            elif bool(value) == decisive:
                return value
        method = self._method_name_for_bool_op[type(node.op)]
        join = functools.partial(self._apply_binary_method, method)
        return functools.reduce(join, tensors) if tensors else value

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        """`not` of a plain Python value."""
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Not) and not isinstance(operand, tl.tensor):
            return tl.constexpr(not operand)
        return super().visit_UnaryOp(ast.UnaryOp(node.op, _Evaluated(operand)))

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        """A name for a whole tuple, of which 3.2 keeps only the first item."""
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Name) and isinstance(node.value, ast.Tuple | ast.List):
            self.lscope[target.id] = tuple(self.visit(node.value))
        else:
            super().visit_Assign(node)

    def visit_While(self, node: ast.While) -> None:
        """3.2 visits the body once for a trial, and erases those ops but keeps their names. A
        branch in the body would then take them for values, and crash the process."""
        test = ast.copy_location(_LoopTest(node.test, set(self.lscope)), node.test)
        super().visit_While(ast.copy_location(ast.While(test, node.body, node.orelse), node))

    def visit__LoopTest(self, node: _LoopTest) -> Any:
        for scope in (self.lscope, self.local_defs):
            for name in scope.keys() - node.outer_names:
                del scope[name]
        return self.visit(node.test)

    def _apply_binary_method(self, name: str, left: Any, right: Any) -> Any:
        """3.2 cannot put a plain number before a constant, or before a tensor's `&`, `|` or `^`."""
        if isinstance(left, int | float) and isinstance(right, tl.constexpr):
            left = tl.constexpr(left)
        if name in ("__and__", "__or__", "__xor__") and not isinstance(left, tl.tensor):
            left, right = (right, left) if isinstance(right, tl.tensor) else (left, right)
        return super()._apply_binary_method(name, left, right)

    def visit__Evaluated(self, node: _Evaluated) -> Any:
        return node.result


class _Evaluated(ast.expr):
    def __init__(self, result: Any) -> None:
        self.result = result


class _LoopTest(ast.expr):
    def __init__(self, test: ast.expr, outer_names: set[str]) -> None:
        self.test, self.outer_names = test, outer_names


def install() -> None:
    code_generator.CodeGenerator = CodeGenerator

"""Prints a kernel's source with its constants filled in, for `compile --stage ast`."""

from __future__ import annotations

import ast
import copy
import inspect
from collections.abc import Mapping
from typing import Any

import astunparse

from ..outside.guards import outside_variables
from .source import source_of


class _Specialiser(ast.NodeTransformer):
    def __init__(self, constants: Mapping[str, Any]) -> None:
        self.constants = constants

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(self.constants[node.id], None) if node.id in self.constants else node

    def visit_If(self, node: ast.If) -> Any:
        self.generic_visit(node)
        if isinstance(node.test, ast.Constant):
            return (node.body if node.test.value else node.orelse) or ast.Pass()
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.test, ast.Constant):
            return node.body if node.test.value else node.orelse
        return node


def specialised_source(function: Any, consts: Mapping[str, Any]) -> str:
    function = inspect.unwrap(function)
    tree = copy.deepcopy(source_of(function).tree)
    code = function.__code__
    outside = {n: v for n, v in outside_variables(function).items() if n not in code.co_varnames}
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    constants = {
        name: value
        for name, value in (outside | dict(consts)).items()
        if name not in assigned and type(value) in (int, float, bool, str, type(None))
    }
    parameters = tree.args.posonlyargs + tree.args.args + tree.args.kwonlyargs
    kept = [parameter for parameter in parameters if parameter.arg not in constants]
    tree.args = ast.arguments([], kept, None, [], [], None, [])
    tree.decorator_list = []
    return str(astunparse.unparse(_Specialiser(constants).visit(tree))).strip() + "\n"

"""Opens the sizes of a random kernel: its grids and steps then follow its arguments' shapes.

def case(X: given("int8", 53)):        =>    def case(X: given("int8", 53, opened=(0,))):
    for m in tile.grid(53, 8):                   for m in tile.grid(X.shape[0], 8):
"""

from __future__ import annotations

import ast


def opened(source: str) -> str:
    tree = ast.parse(source)
    function = tree.body[0]
    assert isinstance(function, ast.FunctionDef)
    kinds = {a.arg: a.annotation for a in function.args.args if isinstance(a.annotation, ast.Call)}
    shapes = {name: [*map(ast.literal_eval, kind.args[1:])] for name, kind in kinds.items()}
    axes = {
        n: f"{name}.shape[{at}]" for name, shape in shapes.items() for at, n in enumerate(shape)
    }
    walked = set()

    def followed(extent: ast.expr) -> ast.expr:
        if isinstance(extent, ast.Tuple):
            return ast.Tuple([*map(followed, extent.elts)], ast.Load())
        if not (isinstance(extent, ast.Constant) and extent.value in axes and extent.value != 1):
            return extent
        walked.add(extent.value)
        return ast.parse(axes[extent.value], mode="eval").body

    calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
    loops = [call for call in calls if ast.unparse(call.func) in ("tile.grid", "tile.steps")]
    for loop in loops:
        loop.args[0] = followed(loop.args[0])
    if not loops:  # a whole-tensor kernel
        walked = {max(axes, default=1)} - {1}
    for name, kind in kinds.items():
        found = tuple(at for at, size in enumerate(shapes[name]) if size in walked)
        kind.keywords.append(ast.keyword("opened", ast.Constant(found)))  # type: ignore[arg-type]
    return ast.unparse(tree) + "\n"

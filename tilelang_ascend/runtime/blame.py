"""Decides whose fault an unexpected exception is: ours, or that of a file that we were given."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ..errors import CompileError, InternalError, Location, TileError, in_stage
from ..ir.core import Op


def error_context(stage: str, from_file: bool, where: Location) -> AbstractContextManager[None]:
    return blaming_file(where) if from_file else in_stage(stage)


@contextmanager
def blaming_file(where: Location) -> Iterator[None]:
    """The verifier cannot know every rule of every op; what slips past it still gets a line."""
    try:
        yield
    except Exception as error:
        if isinstance(error, TileError | Warning) and not isinstance(error, InternalError):
            raise
        cause = error.__cause__ if isinstance(error, InternalError) and error.__cause__ else error
        op = _innermost_op(cause)
        raise CompileError(
            f"this {op.name if op else 'file'} is malformed, or in a form that is not supported "
            f"({type(cause).__name__}: {str(cause)[:200]})",
            op.loc if op else where,
        ) from cause


def _innermost_op(error: BaseException) -> Op | None:
    found, step = None, error.__traceback__
    while step:
        names = step.tb_frame.f_locals
        op = names.get("op") or getattr(names.get("self"), "op", None)
        found, step = op if isinstance(op, Op) else found, step.tb_next
    return found

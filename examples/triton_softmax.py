"""A Triton-Ascend script, written as for a device: a row softmax with a tuned tile height.

tile-ascend run examples/triton_softmax.py
"""

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl


@triton.autotune([triton.Config({"ROWS": rows}) for rows in (1, 8, 256)], key=["height", "width"])
@triton.heuristics({"COLUMNS": lambda given: triton.next_power_of_2(given["width"])})
@triton.jit
def softmax(source, result, height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    inside = (row < height) & (column < width)
    x = tl.load(source + row * width + column, mask=inside, other=-float("inf"))
    weights = tl.exp(x - tl.max(x, axis=1)[:, None])
    tl.store(result + row * width + column, weights / tl.sum(weights, axis=1)[:, None], mask=inside)


def main():
    x = torch.randn(1001, 781, device="npu")
    y = torch.empty_like(x)
    softmax[lambda given: (triton.cdiv(len(x), given["ROWS"]),)](x, y, *x.shape)
    torch.testing.assert_close(y, torch.softmax(x, dim=1))
    print("matches Torch with", softmax.best_config.kwargs)


if __name__ == "__main__":
    main()

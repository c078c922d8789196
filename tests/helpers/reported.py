"""A kernel and a way to run scripts, for the tests of reports."""

import json

import tilelang_ascend as tile
from tilelang_ascend.cli import main


@tile.kernel
def linear(A, B, C):
    for m in tile.grid(A.shape[0], 64):
        y = A[m, :] @ B[:, :]  # </code></script><script>document.title = "taken"</script>
        C[m, :] = tile.exp(y)


def linear_report(rows=256, target="a2"):
    a, b = tile.Spec((rows, 64), tile.float16), tile.Spec((64, 64), tile.float16)
    return linear.compile(a, b, tile.Spec((rows, 64), tile.float32), target=target).estimate()


def run_script(folder, source, *options, name="script"):
    """The exit status, the page, and the JSON. Their files are named after the script."""
    script, page, data = (folder / f"{name}.{suffix}" for suffix in ("py", "html", "json"))
    script.write_text(f"import numpy as np\nimport tilelang_ascend as tile\n{source}")
    status = main(["run", "--quiet", f"--html={page}", f"--json={data}", *options, str(script)])
    return status, page.read_text("utf-8"), json.loads(data.read_text())

"""All of distilgpt2, with its real weights, on the emulator with every check on.

Needs the extras `torch` and `models`. The weights (350 MB) are downloaded on first use.
"""

import argparse
import time
from collections import defaultdict

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilelang_ascend as tile

MODEL = "distilbert/distilgpt2"
PROMPT = (
    "A compiler reads a program that a person wrote and turns it into instructions for a machine. "
    "A good one is fast, and when something is wrong it tells you where to look for the problem."
)
TOLERANCE = 1e-3


def print_kernels(reports: list[tile.Report]) -> None:
    """One line for each compiled kernel, summed over its launches."""
    kernels = defaultdict(list)
    for report in reports:
        kernels[report.name].append(report)
    print(f"{'kernel':<40}{'launches':>9}{'read, MB':>11}{'written, MB':>13}{'estimated, us':>15}")
    for name, runs in [*kernels.items(), ("total", reports)]:
        read = sum(run.bytes("GM", to) for run in runs for to in ("UB", "L1")) / 1e6
        written = sum(run.bytes(source, "GM") for run in runs for source in ("UB", "L0C")) / 1e6
        micros = sum(run.seconds for run in runs) * 1e6
        print(f"{name:<40}{len(runs):>9}{read:>11.2f}{written:>13.2f}{micros:>15.1f}")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", help="by default a2, or that of `tile-ascend run`")
    parser.add_argument("--tokens", type=int, default=32, help="the length of a forward pass")
    parser.add_argument("--generate", type=int, default=3, help="how many of them to generate")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    ids = tokenizer(PROMPT, return_tensors="pt").input_ids[:, : arguments.tokens]

    def forward(ids: torch.Tensor) -> torch.Tensor:
        return model(ids, use_cache=False).logits

    options = {"target": arguments.target} if arguments.target else {}
    emulated = torch.compile(forward, backend="tilelang_ascend", fullgraph=True, options=options)

    start, cpu_start = time.perf_counter(), time.process_time()
    with tile.record() as reports:
        logits = emulated(ids)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    print_kernels(reports)
    expected = forward(ids)
    torch.testing.assert_close(logits, expected, rtol=0, atol=TOLERANCE)
    assert torch.equal(logits.argmax(-1), expected.argmax(-1))
    took = f"{seconds:.1f} s ({cpu_seconds:.1f} s of CPU)"
    print(f"\n{ids.shape[1]} tokens took {took} on this host, compilation included")
    print(f"largest difference from eager Torch: {(logits - expected).abs().max():.1e}")

    # A token cannot see those after it, so one length serves every step and nothing recompiles.
    for at in range(ids.shape[1] - arguments.generate, ids.shape[1]):
        token = emulated(ids)[0, at - 1].argmax()
        assert token == forward(ids[:, :at])[0, -1].argmax()
        ids[0, at] = token
    print(f"the same greedy tokens as eager Torch: {tokenizer.decode(ids[0])!r}")


if __name__ == "__main__":
    main()

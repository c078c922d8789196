"""Launch, change what a kernel reads, and launch again, in any order: never a stale result."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import tilelang_ascend as tile
from tilelang_ascend.fuzz import oracle, outside
from tilelang_ascend.fuzz.judge import defined

READS = outside.INTS | outside.FLOATS | outside.BOOLS


class Notebook(RuleBasedStateMachine):
    @initialize(reads=st.lists(st.sampled_from(list(READS)), min_size=2, max_size=4, unique=True))
    def define(self, reads):
        lines = [f"        Out[b, {at}] = {read.format('b')}\n" for at, read in enumerate(reads)]
        source = "def case(Out):\n    for b in tile.grid(2):\n" + "".join(lines)
        self.reads, self.plain = reads, {"np": np, "tile": oracle.TILE}
        exec(outside.TEXT + source, self.plain)
        with defined(source) as self.function:
            self.kernel = tile.kernel(self.function)

    @rule(data=st.data(), related=st.booleans())
    def change(self, data, related):
        statement = READS[data.draw(st.sampled_from(self.reads if related else list(READS)))]
        for module in (self.plain, self.function.__globals__):
            exec(statement, module)

    @rule(target_name=st.sampled_from(["a2", "950"]))
    def launch(self, target_name):
        found, wanted = np.zeros((2, 2, 32), np.float32)
        self.kernel(found, target=target_name)
        self.plain["case"](wanted)
        np.testing.assert_array_equal(found, wanted)


TestNotebook = Notebook.TestCase
TestNotebook.settings = settings(max_examples=15, stateful_step_count=10)

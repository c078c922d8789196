"""Random programs on whole tensors give what they give as plain NumPy."""

import pytest
from support import ALL_TARGETS
from tensor_graphs import RandomGraph


@pytest.mark.parametrize("seed", range(24))
def test_random_graph_equals_eager(seed):
    RandomGraph(seed).check(ALL_TARGETS[seed % 3])

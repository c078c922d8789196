"""Random programs on whole tensors give what they give as plain NumPy."""

import pytest
from tensor_graphs import RandomGraph


@pytest.mark.parametrize("seed", range(16))
def test_random_graph_equals_eager(seed):
    RandomGraph(seed).check(("a2", "950")[seed % 2])

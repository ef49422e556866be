"""The judge of the search tests rejects planted faults."""

import numpy as np
import pytest

from tests.kernels import naive

COPIES = [[0.1]], [[0.7], [0.7], [0.7], [9.0]]
MIRRORS = [[0.5]], [[1.5], [-0.5], [1.5], [9.0]]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("rows", [COPIES, MIRRORS])
@pytest.mark.parametrize("wrong", [[1, 0], [0, 2], [1, 2], [0, 0], [0, 3]])
def test_only_the_first_of_equal_floats_pass(metric, rows, wrong):
    matrix = naive.distances(*rows, metric)
    naive.assert_neighbours((matrix[:, :2], np.array([[0, 1]])), *rows, 2, metric)
    with pytest.raises(AssertionError):
        naive.assert_neighbours((matrix[:, wrong], np.array([wrong])), *rows, 2, metric)

from itertools import product

import numpy as np
import pytest
from scipy import ndimage

import kernels
from experiments.reference import distortion_numpy, distortion_python


def definition(query, point):
    a, b = (np.pad(image.astype(int), 4) for image in (query, point))
    a, b = (np.stack([ndimage.sobel(image, axis) for axis in (0, 1)]) for image in (a, b))
    return sum(
        min(
            (
                (a[:, y + 3 : y + 6, x + 3 : x + 6] - b[:, y + v : y + v + 3, x + u : x + u + 3])
                ** 2
            ).sum()
            for v, u in product(range(1, 6), repeat=2)
        )
        for y, x in np.ndindex(query.shape)
    )


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (6, 5)])
def test_distances_match_the_definition(shape):
    images = np.random.default_rng(0).choice([0, 0, 90, 255], (21, *shape))
    matrix = np.array([[definition(query, point) for point in images] for query in images[:2]])
    distances, indices = kernels.knn_distortion(images[:2], images, 21)
    np.testing.assert_array_equal(indices, np.argsort(matrix, axis=1, kind="stable"))
    np.testing.assert_array_equal(distances, np.sort(matrix, axis=1))


@pytest.mark.parametrize("threads", [1, 3])
def test_shortlists_match_the_references(threads):
    images = np.random.default_rng(0).integers(0, 256, (90, 9, 14), np.uint8)
    queries, points = images[:20], images[20:]
    with kernels.threads(threads):
        found = kernels.knn_distortion(queries, points, 4, shortlist=6)[1].tolist()
    assert found == distortion_numpy.nearest(queries, points, 4, 6, int).tolist()
    assert found == distortion_python.nearest(queries.tolist(), points.tolist(), 4, 6, int)


def test_bad_images():
    with pytest.raises(ValueError, match="count, height, width"):
        kernels.knn_distortion(np.zeros((2, 9)), np.zeros((2, 9)), 1)
    with pytest.raises(ValueError, match="0 to 255"):
        kernels.knn_distortion(np.full((2, 3, 3), 0.5), np.zeros((2, 3, 3)), 1)

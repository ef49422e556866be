import importlib.util
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import kernels
from kernels.search.strategies.cuda import card, layout
from tests.kernels import stand_in_gpu


def has_gpu():
    try:
        with card._gpu():
            return True
    except kernels.DeviceError:
        return False


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU and the cuda extra")
BYTES = np.zeros((2000, 4), np.uint8)


@pytest.fixture(params=["stand-in", pytest.param("real", marks=needs_gpu)])
def cuda(request, monkeypatch):
    if request.param == "stand-in":
        return stand_in_gpu.install(monkeypatch)
    return importlib.import_module("numba.cuda")


@pytest.mark.parametrize("width", [1, 4, 31, 70])
def test_packing_words(width):
    row = np.random.default_rng(width).integers(0, 256, width, np.uint8)
    shifted, ones = row.view(np.int8).astype(int) + 128, row & 1
    for kind, source, expected, term in [
        (layout.BYTES, row, row, (row.astype(int) ** 2).sum()),
        (layout.SIGNED_BYTES, row, shifted.astype(np.uint8), (shifted**2).sum()),
        (layout.PACKED_BITS, row, row, np.unpackbits(row).sum()),
        (layout.LOOSE_BITS, ones, np.packbits(ones), ones.sum()),
    ]:
        words, terms = zip(
            *(layout.word_of(source.tolist(), w, kind) for w in range(32)), strict=True
        )
        assert np.array(words, "<u4").tobytes() == expected.tobytes().ljust(128, b"\0")
        assert sum(terms) == term
    assert layout.word_of([1, 2, 1], 0, layout.LOOSE_BITS)[1] < 0


@pytest.mark.parametrize("count", [1, 2, 128, 1000, 60_000])
@pytest.mark.parametrize("k", [1, 32, 1024])
@pytest.mark.parametrize("cautious", [False, True])
def test_stages_visit_every_point_once(count, k, cautious):
    stages = list(layout.stages(count, k, cautious))
    places = np.concatenate([np.arange(*stage) for stage in stages])
    assert sorted(places * layout.scattering_stride(count) % count) == list(range(count))
    assert all(first % layout.TILE == 0 for first, _ in stages) and stages[0][1] >= min(k, count)
    assert not cautious or all(
        stop - first + k <= layout.list_capacity(k) for first, stop in stages
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((BYTES, BYTES + 0.5, 1, "euclidean"), "points are float64"),
        ((BYTES, BYTES, 1, "cosine"), "euclidean, sqeuclidean, hamming"),
        ((BYTES, BYTES, 1025, "euclidean"), "k=1025 is more than the 1024"),
    ],
)
def test_what_the_gpu_cannot_do_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        kernels.knn(*arguments, device="cuda")


@pytest.mark.parametrize(
    ("installed", "available", "message"),
    [(False, False, "cuda extra"), (True, False, "none was found"), (True, True, "capability 7.5")],
)
def test_a_missing_or_old_gpu_is_an_error(monkeypatch, installed, available, message):
    old = SimpleNamespace(compute_capability=(7, 5))
    cuda = SimpleNamespace(is_available=lambda: available, get_current_device=lambda: old)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: installed)
    monkeypatch.setattr("numba.cuda", cuda, raising=False)
    with pytest.raises(kernels.DeviceError, match=message):
        kernels.Index(BYTES, device="cuda")


def test_importing_kernels_does_not_import_cuda(python):
    python("-c", "import sys, kernels; assert 'numba.cuda' not in sys.modules")


@pytest.mark.parametrize(
    ("cuda", "seed"),
    [("stand-in", seed) for seed in range(12)]
    + [pytest.param("real", seed, marks=needs_gpu) for seed in range(60)],
    indirect=["cuda"],
)
def test_the_gpu_equals_the_cpu(cuda, seed):
    random = np.random.default_rng(seed)
    width = random.choice([1, 3, 63, 64, 65, 513, 784, 2050])
    count, total = random.choice([0, 1, 129, 700]), random.choice([1, 127, 129, 3000, 40_000])
    k = min(total, random.choice([1, 3, 32, 200, 1024]))
    rows = random.integers(0, [2, 3, 256, 256][seed % 4], (count + total, width), np.uint8)
    rows = rows.view(np.int8) if seed % 4 == 3 else rows
    arguments = rows[:count], rows[count:], k, "euclidean" if seed % 4 else "hamming"
    for ours, theirs in zip(kernels.knn(*arguments, "cuda"), kernels.knn(*arguments), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@needs_gpu
@pytest.mark.parametrize("width", [33_025, 33_026, 70_000])
def test_wide_rows_do_not_overflow(width):
    rows = np.random.default_rng(0).integers(200, 256, (150, width), np.uint8)
    rows[0], rows[1] = 0, 255
    np.testing.assert_array_equal(
        kernels.knn(rows, rows, 150, device="cuda"), kernels.knn(rows, rows, 150)
    )


@pytest.mark.parametrize("metric", ["hamming", "sqeuclidean"])
def test_device_arrays_streaming_and_threads(cuda, metric, monkeypatch):
    rows = np.random.default_rng(0).integers(0, 2, (3000, 140), np.uint8)
    resident, expected = cuda.to_device(rows), kernels.knn(rows[:900, ::2], rows[:, ::2], 5, metric)
    monkeypatch.setattr(card, "_BATCH_BYTES", 10**6)
    built = kernels.Index(resident[:, ::2], metric, "cuda")
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(built.search, [resident[:900, ::2], rows[:900, ::2]] * 2, [5] * 4):
            np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="on a GPU"):
        kernels.knn(resident, rows, 1)
    with pytest.raises(ValueError, match="0 or 1"):
        kernels.Index(cuda.to_device(rows * 2), "hamming", "cuda")


def test_points_that_overflow_the_lists(cuda):
    """Each point that is visited is nearer than all before it."""
    count = 20_000
    points = np.empty((count, 200), np.uint8)
    ones = np.linspace(200 * 200, 0, count).astype(int)
    points[np.arange(count) * layout.scattering_stride(count) % count] = (
        ones[:, None] + np.arange(200)
    ) // 200
    queries = np.zeros((3, 200), np.uint8)
    np.testing.assert_array_equal(
        kernels.knn(queries, points, 4, device="cuda"), kernels.knn(queries, points, 4)
    )


@needs_gpu
def test_too_little_memory():
    from numba import cuda

    row = cuda.to_device(np.zeros((1, 4096), np.uint8))
    endless = row.__cuda_array_interface__ | {"shape": (2**29, 4096), "strides": (0, 1)}
    with pytest.raises(kernels.DeviceError, match="too little memory"):
        kernels.Index(SimpleNamespace(__cuda_array_interface__=endless), device="cuda")


@pytest.mark.parametrize("dtype", [np.int64, np.float32, bool])
def test_the_estimator_and_leaving_each_row_out(cuda, dtype):
    from kernels.estimators import KNeighborsClassifier

    x = np.random.default_rng(0).integers(0, 2 if dtype is bool else 256, (500, 9)).astype(dtype)
    gpu, cpu = (
        KNeighborsClassifier(device=device).fit(x, x[:, 0] > 0.5) for device in ("cuda", "cpu")
    )
    for queries in (x, x[:9], x[:1], None):  # the second call builds an index
        np.testing.assert_array_equal(gpu.kneighbors(queries), cpu.kneighbors(queries))


def test_what_an_index_on_the_gpu_refuses(cuda):
    index = kernels.Index(BYTES, device="cuda")
    for message, call in {
        "has no add": lambda: index.add(BYTES),
        "has no mask": lambda: index.search(BYTES, 1, np.ones(len(BYTES), bool)),
        "has no search_radius": lambda: index.search_radius(BYTES, 1),
        "k=1025 is more than the 1024": lambda: index.search(BYTES, 1025),
        "queries are float64": lambda: index.search(BYTES + 0.5, 1),
        "both uint8 or both int8": lambda: index.search(BYTES.view(np.int8), 1),
        "needs k neighbours": lambda: kernels.radius_search(BYTES, BYTES, 1, strategy="cuda"),
    }.items():
        with pytest.raises(kernels.InputError, match=message):
            call()
    assert kernels.explain(BYTES, index, 1).strategy == index.device == "cuda"


@needs_gpu
def test_the_experiment(python):
    arguments = "-m", "experiments.knn_mnist", "--device", "cuda", "--impl", "numba"
    assert "reproduced" in python(*arguments).stdout


@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs the cuda extra")
def test_the_kernels_compile_to_ptx(monkeypatch):
    from numba import cuda
    from numba.cuda.types import UniTuple, int32, int64, uint8

    from kernels.search.strategies.cuda import device

    oldest = SimpleNamespace(compute_capability=(8, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: oldest)

    def ptx(kernel, *arguments):
        return cuda.compile_ptx(kernel.py_func, arguments, cc=(8, 0))[0]

    rows, lists = (int32[:, :, :, ::1], int64[::1]), (int64[:, ::1], int32[::1], int64[::1])
    assert "shfl.sync" in ptx(device.pack, uint8[:, ::1], int64, int64, *rows, int32[::1])
    assert "st.global" in ptx(device.start, *lists[1:])
    assert "shfl.sync" in ptx(device.merge, *lists, int64[:, ::1], int32[::1])
    for bits, wide, product in ((True, False, "b1"), (False, False, "u8"), (False, True, "u8")):
        code = ptx(device.filter_kernel(bits, wide), *rows, *rows, UniTuple(int64, 4), *lists)
        assert "mma.sync" in code and f".{product}.{product}." in code

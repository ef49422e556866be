"""The table of cases. A row names a job, a label, its presets, who competes, and the inputs.

quick      tiny, to see that everything runs
standard   every kernel and experiment in a few minutes; pytest and asv use it too
full       the headline sizes
sweep      odd shapes that nothing was tuned to
real       the kinds of search that people run
neighbours the estimators beside scikit-learn's
gpu        search on an NVIDIA GPU
"""

from itertools import product
from typing import Any

from benchmarks.case import Case
from benchmarks.jobs import Job
from benchmarks.jobs.experiments import EXPERIMENT
from benchmarks.jobs.gpu import GPU_SEARCH
from benchmarks.jobs.neighbours import METHODS, NEIGHBOURS
from benchmarks.jobs.network import BACKWARD, DESCENT, FORWARD, GRADIENT_CHECK, TRAINING
from benchmarks.jobs.search import DISTANCES, SEARCH
from benchmarks.jobs.search_fingerprints import FINGERPRINT_SEARCH
from benchmarks.jobs.search_growing import GROWING_SEARCH
from benchmarks.jobs.search_masked import MASKED_SEARCH
from benchmarks.jobs.search_radius import RADIUS_SEARCH
from benchmarks.jobs.search_real import REAL_SEARCH
from benchmarks.jobs.selection import TOP_K, VOTE
from benchmarks.jobs.tools import CONJUGATE, KNN_CLASSIFIER, MLP_CLASSIFIER, PACKING

PRESETS = ("quick", "standard", "full", "sweep", "real", "neighbours", "gpu")
CASES: list[Case] = []


def add(
    job: Job,
    label: str,
    presets: str,
    rivals: str,
    *arguments: Any,
    series: str = "",
    size: int = 0,
    **settings: Any,
) -> None:
    impls = "numba", *rivals.split()
    if unknown := set(impls) - job.versions.keys():
        raise ValueError(f"the {job.name} job has no version named {', '.join(sorted(unknown))}")
    CASES.append(
        Case(job, label, frozenset(presets.split()), impls, arguments, settings, series, size)
    )


QUICK, STANDARD, FULL, SWEEP = "quick standard", "standard full", "full", "sweep"
FLAT, FRAMEWORKS, REFERENCES = "numpy faiss torch sklearn", "numpy torch jax", "numpy python"
PRODUCTS, TREES = "numpy faiss torch", "scipy pykdtree"
MLP: dict[str, Any] = {"sizes": (784, 300, 10), "l2": 3.0}

# fmt: off
add(DISTANCES, "200 x 1,000 x 1,024 bits", QUICK, REFERENCES, 200, 1000, 1024, dtype="bits")
add(DISTANCES, "MNIST, 1,000 x 5,000", STANDARD, "numpy sklearn torch", 1000, 5000, data="mnist")
add(TOP_K, "3 of 2,000, 500 rows", QUICK, f"python {FRAMEWORKS}", 500, 2000, 3)
add(VOTE, "5 votes, 20,000 rows", QUICK, f"{REFERENCES} torch", 20_000, 5, 10)

# Search on bits. Sizes are queries, points and width.
add(SEARCH, "text digits", STANDARD, f"{REFERENCES} faiss", 946, 1934, data="text", dtype="bits")
for n, presets in ((600, QUICK), (6000, "standard"), (60_000, "standard")):
    add(SEARCH, f"1,000 x {n:,} x 1,024 bits", presets, "numpy faiss", 1000, n, 1024, dtype="bits",
        series="points, for 1,000 queries of 1,024 bits", size=n)
add(SEARCH, "10,000 x 60,000 x 1,024 bits", STANDARD, "faiss", 10_000, 60_000, 1024, dtype="bits")
for queries, width, k in ((1, 1024, 3), (500, 1024, 100), (500, 64, 3), (200, 4096, 3)):
    add(SEARCH, f"index, {queries} x 60,000 x {width:,} bits, k={k}", STANDARD, "faiss",
        queries, 60_000, width, dtype="bits", k=k, indexed=True)

# Search on bytes and floats.
add(SEARCH, "200 x 2,000 x 32 float32, k=10", QUICK, FLAT, 200, 2000, 32, dtype="float32", k=10)
for n in (600, 6000, 60_000):
    add(SEARCH, f"MNIST, 1,000 x {n:,}", "standard", FLAT, 1000, n, data="mnist",
        series="points, for 1,000 MNIST queries", size=n)
for data, title in (("mnist", "MNIST"), ("fashion", "Fashion-MNIST")):
    for dtype in ("uint8", "float32"):
        add(SEARCH, f"{title} as {dtype}", FULL, f"numba-estimator faiss-panorama {FLAT}",
            10_000, 60_000, data=data, dtype=dtype)
add(SEARCH, "10,000 x 60,000 x 784 random bytes", FULL, PRODUCTS, 10_000, 60_000, 784)
for metric in ("euclidean", "cosine"):
    add(SEARCH, f"10,000 x 60,000 x 784 Gaussian float32, {metric}", FULL, PRODUCTS,
        10_000, 60_000, 784, dtype="float32", metric=metric)
add(SEARCH, "MNIST, 500 x 60,000, manhattan", FULL, "faiss", 500, 60_000, data="mnist",
    metric="manhattan")
for queries, width, k in ((1, 784, 3), (500, 784, 100), (1, 16, 3), (500, 16, 3), (200, 4096, 3)):
    add(SEARCH, f"index, {queries} x 60,000 x {width:,} float32, k={k}", FULL, PRODUCTS,
        queries, 60_000, width, dtype="float32", k=k, indexed=True)

# Radius, masks, adding and inner products.
for queries, points, width, presets in ((200, 2000, 32, QUICK), (5000, 55_000, 384, FULL)):
    extent, shape = (queries, points, width), f"{queries:,} x {points:,} x {width} float32"
    floats: dict[str, Any] = {"dtype": "float32", "k": 10}
    add(RADIUS_SEARCH, f"{shape}, about 10 each", presets, "numpy faiss", *extent, **floats)
    for share in (0.01, 0.5):
        add(MASKED_SEARCH, f"{shape}, {share:.0%} allowed, k=10", presets, "numpy faiss", *extent,
            share=share, **floats)
    add(GROWING_SEARCH, f"{shape}, k=10", presets, "numpy faiss", *extent, **floats)
    add(SEARCH, f"{shape}, inner product, lengths from 1 to 10", presets, PRODUCTS, *extent,
        data="lengths", metric="inner_product", **floats)

# Real searches.
for queries, k in ((5000, 10), (1, 10), (16, 10), (100, 10), (1000, 1000)):
    add(REAL_SEARCH, f"embeddings, {queries:,} x 55,000 x 384, k={k:,}", "real", PRODUCTS,
        "embeddings", 55_000, queries=queries, k=k)
for centres in (16, 256):
    add(REAL_SEARCH, f"k-means step, 55,000 x {centres} x 384", "real", PRODUCTS,
        "embeddings", 55_000, centres=centres)
add(REAL_SEARCH, "graph of 30,000 x 50 components, k=15", "real", PRODUCTS,
    "components", 30_000, k=15)
add(REAL_SEARCH, "graph of a surface, 300,000 x 3, k=10", "real", TREES, "surface", 300_000)
for data, width in (("sheet", 30), ("falling table", 10), ("mixed table", 54)):
    add(REAL_SEARCH, f"{data}, 10,000 x 100,000 x {width}, k=10", "real", f"numpy {TREES}",
        data, 100_000, queries=10_000)

# Fingerprints.
add(FINGERPRINT_SEARCH, "200 x 5,000 x 512 bits, k=10", QUICK, "scipy", 200, 5000, 512, 10)
add(FINGERPRINT_SEARCH, "2,000 x 500,000 x 2,048 bits, k=10", FULL, "scipy FPSim2 rdkit",
    2000, 500_000, 2048, 10)

# Estimators.
add(NEIGHBOURS, "RadiusNeighborsRegressor, 100 x 500 x 8", QUICK, "sklearn",
    "RadiusNeighborsRegressor", 500, 8, 100)
GRID = product(METHODS, (1000, 1), (1000, 10_000, 100_000), (4, 64, 784))
for estimator, queries, rows, width in GRID:
    add(NEIGHBOURS, f"{estimator}, {queries:,} x {rows:,} x {width}", "neighbours", "sklearn",
        estimator, rows, width, queries)

# Networks.
for job in (FORWARD, BACKWARD):
    add(job, "784-30-10, 50 rows", QUICK, f"python {FRAMEWORKS}", 50, (784, 30, 10), data="mnist")
add(FORWARD, "784-300-10, 10,000 MNIST rows", STANDARD, FRAMEWORKS, 10_000, data="mnist", **MLP)
for n, presets in ((100, "standard"), (1000, "standard"), (10_000, STANDARD)):
    add(BACKWARD, f"784-300-10, {n:,} MNIST rows", presets, f"scipy {FRAMEWORKS}", n, data="mnist",
        series="rows, for the MLP's loss and gradient", size=n, **MLP)
add(BACKWARD, "784-300-10, 10,000 MNIST rows, float32", FULL, f"scipy {FRAMEWORKS}", 10_000,
    data="mnist", dtype="float32", **MLP)
for dtype in ("float64", "float32"):
    add(BACKWARD, f"784-300-10, 10,000 Fashion-MNIST rows, {dtype}", FULL, FRAMEWORKS, 10_000,
        data="fashion", dtype=dtype, **MLP)
    add(BACKWARD, f"200-128-64-5, 5,000 dense rows, {dtype}", FULL, FRAMEWORKS, 5000,
        (200, 128, 64, 5), dtype=dtype, activation="tanh")
add(DESCENT, "5 perceptron epochs", STANDARD, f"scipy {FRAMEWORKS}", "perceptron", "--epochs", "5")
add(DESCENT, "10,001 Hangul steps", STANDARD, FRAMEWORKS, "softmax_hangul")
add(TRAINING, "MNIST, 784-256-10 with Adam", FULL, "numpy torch sklearn")
add(GRADIENT_CHECK, "20-10-5, 16 rows", "quick", REFERENCES, 16, (20, 10, 5))
add(GRADIENT_CHECK, "784-300-10, 32 rows", STANDARD, REFERENCES, 32, data="mnist", **MLP)

# Whole experiments.
add(EXPERIMENT, "k-NN on text digits", STANDARD, REFERENCES, "knn_text")
add(EXPERIMENT, "Hangul softmax", STANDARD, REFERENCES, "softmax_hangul")
add(EXPERIMENT, "k-NN on MNIST", STANDARD, REFERENCES, "knn_mnist")
add(EXPERIMENT, "MLP", STANDARD, REFERENCES, "mlp")
add(EXPERIMENT, "perceptron", STANDARD, REFERENCES, "perceptron")
add(EXPERIMENT, "k-NN on MNIST, distortion", FULL, "numpy", "knn_mnist", "--metric", "distortion")

# The sweep.
for queries, points, width, dtype, k in (
    (1, 1_000_000, 32, "float32", 10),   (1, 50_000, 300, "float32", 5),
    (1, 200_000, 256, "bits", 5),        (8, 100_000, 128, "uint8", 10),
    (100_000, 10, 8, "float32", 1),      (100_000, 1000, 2, "float64", 5),
    (20, 3000, 1500, "float32", 10),     (5000, 50_000, 3, "float64", 10),
    (3000, 30_000, 10, "float32", 20),   (300, 300, 20, "float64", 5),
    (100, 5000, 100, "float32", 1),      (2000, 20_000, 96, "int8", 7),
    (1000, 20_000, 200, "float64", 5),   (300, 3000, 4096, "float32", 5),
    (500, 50_000, 64, "float32", 1000),  (500, 50_000, 64, "uint8", 1000),
    (500, 50_000, 256, "bits", 1000),    (20_000, 300, 128, "bits", 2),
    (10_000, 50, 200, "float32", 3),     (2000, 100, 300, "float32", 50),
):
    add(SEARCH, f"{queries:,} x {points:,} x {width:,} {dtype}, k={k:,}", SWEEP,
        FLAT + " scipy pykdtree" * (width <= 10), queries, points, width, dtype=dtype, k=k)
# The float32 products of FAISS and PyTorch find wrong neighbours among points so crowded.
add(SEARCH, "2,000 x 1,000,000 x 2 float32, k=5", SWEEP, "numpy sklearn scipy pykdtree",
    2000, 1_000_000, 2, dtype="float32", k=5)
for order in ("sorted", "reversed", "equal"):
    add(SEARCH, f"500 x 20,000 x 50 float32, {order}", SWEEP, FLAT, 500, 20_000, 50, data=order,
        dtype="float32", k=10)
    add(TOP_K, f"10 of 20,000, 200 rows, {order}", SWEEP, FRAMEWORKS, 200, 20_000, 10, order)
for metric in ("manhattan", "cosine", "chebyshev", "inner_product"):
    add(SEARCH, f"500 x 10,000 x 75 float32, {metric}", SWEEP, FLAT, 500, 10_000, 75,
        dtype="float32", metric=metric)
for queries, points, width, metric in (
    (2000, 2000, 3, "euclidean"), (1000, 2000, 300, "euclidean"), (1000, 2000, 300, "cosine"),
    (1000, 2000, 50, "manhattan"), (1, 100_000, 100, "euclidean"),
):
    add(DISTANCES, f"{queries:,} x {points:,} x {width} float64, {metric}", SWEEP,
        "numpy scipy sklearn torch", queries, points, width, dtype="float64", metric=metric)
for rows, width, k in ((1, 10**6, 100), (100_000, 10, 3), (200, 20_000, 1), (200, 20_000, 1000)):
    add(TOP_K, f"{k:,} of {width:,}, {rows:,} rows", SWEEP, FRAMEWORKS, rows, width, k)
for rows, k, classes in ((100_000, 3, 2), (10_000, 15, 1000), (1000, 1000, 10)):
    add(VOTE, f"{k:,} votes, {rows:,} rows, {classes:,} classes", SWEEP, "numpy torch",
        rows, k, classes)
for rows, sizes, dtype, density in (
    (1, (784, 300, 10), "float32", 1),       (32, (100, 100, 10), "float64", 1),
    (60_000, (8, 8, 2), "float32", 1),       (2000, (20, *[32] * 10, 3), "float64", 1),
    (500, (1024, 2048, 10), "float32", 1),   (2000, (256, 256, 1000), "float32", 1),
    (3000, (4096, 64, 4), "float32", 0.01),  (20_000, (500, 1), "float64", 1),
):
    shape = "-".join(map(str, sizes)) if len(sizes) < 6 else f"{len(sizes) - 2} narrow layers"
    for job in (FORWARD, BACKWARD):
        add(job, f"{shape}, {rows:,} rows, {dtype}" + ", sparse" * (density < 1), SWEEP,
            f"scipy {FRAMEWORKS}", rows, sizes, dtype=dtype, density=density, activation="relu",
            output="softmax" if sizes[-1] > 1 else "sigmoid")
for rows, width, dtype in ((60_000, 784, "bool"), (5000, 1000, "int64")):
    add(PACKING, f"{rows:,} x {width:,} {dtype}", SWEEP, "numpy", rows, width, dtype)
for job in (KNN_CLASSIFIER, MLP_CLASSIFIER):
    for rows, width, classes in ((20_000, 4, 3), (5000, 200, 100)):
        add(job, f"{rows:,} x {width}, {classes} classes", SWEEP, "sklearn", rows, width, classes)
add(CONJUGATE, "20 steps, 100,000 parameters", SWEEP, "scipy", 100_000)

# The GPU.
for indexed, place in ((True, "resident"), (False, "from the host")):
    for queries in (1, 30, 300, 10_000):
        add(GPU_SEARCH, f"MNIST, {queries:,} x 60,000, {place}", "gpu", "numba-cpu torch",
            queries, 60_000, data="mnist", indexed=indexed)
add(GPU_SEARCH, "MNIST, k=32, resident", "gpu", "torch", 10_000, 60_000, data="mnist", k=32,
    indexed=True)
add(GPU_SEARCH, "10,000 x 1,000,000 x 1,024 bits, resident", "gpu", "torch torch-half",
    10_000, 1_000_000, 1024, dtype="bits", indexed=True)
# fmt: on


JOBS = {case.job.key: case.job for case in CASES if not case.job.twin_of}


def select(preset: str, pattern: str = "", table: list[Case] = CASES) -> list[Case]:
    return [case for case in table if preset in case.presets and case.matches(pattern)]

"""One exact neighbour graph, given to t-SNE, DBSCAN, LocalOutlierFactor and UMAP.

    python examples/neighbour_graphs.py

Each takes the graph in place of its own search. UMAP is left out unless `umap-learn` is installed.
"""

from importlib.util import find_spec

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE, trustworthiness
from sklearn.neighbors import LocalOutlierFactor

from kernels.estimators import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer

# A little noise, since libraries break ties each in its own way.
rows = load_digits().data[:600] + np.random.default_rng(0).normal(0, 0.01, (600, 64))


def report(name: str, is_same: bool) -> None:
    print(f"{name} {'agrees' if is_same else 'differs from its own search'}")


# t-SNE reads 3 * perplexity + 1 neighbours. From a graph it must start at random.
graph = KNeighborsTransformer(n_neighbors=32).fit_transform(rows)
settings = {"perplexity": 10, "init": "random", "max_iter": 300, "random_state": 0}
ours = TSNE(metric="precomputed", **settings).fit_transform(graph)
theirs = TSNE(**settings).fit_transform(rows)
report("t-SNE", abs(trustworthiness(rows, ours) - trustworthiness(rows, theirs)) < 0.01)

ours = LocalOutlierFactor(20, metric="precomputed").fit(graph).negative_outlier_factor_
report(
    "LocalOutlierFactor",
    np.allclose(ours, LocalOutlierFactor(20).fit(rows).negative_outlier_factor_),
)

near = RadiusNeighborsTransformer(radius=22).fit_transform(rows)
ours = DBSCAN(22, metric="precomputed").fit_predict(near)
report("DBSCAN", np.array_equal(ours, DBSCAN(22).fit_predict(rows)))

if find_spec("umap"):
    from umap import UMAP

    # UMAP counts each row among its own neighbours, and wants the indices first.
    distances, indices = NearestNeighbors(n_neighbors=15).fit(rows).kneighbors(rows)
    ours = UMAP(15, precomputed_knn=(indices, distances), random_state=0).fit_transform(rows)
    theirs = UMAP(15, random_state=0).fit_transform(rows)
    report("UMAP", abs(trustworthiness(rows, ours) - trustworthiness(rows, theirs)) < 0.01)

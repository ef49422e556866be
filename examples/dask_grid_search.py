"""A grid search on a Dask cluster, for work that outgrows one machine.

    python examples/dask_grid_search.py [SCHEDULER_ADDRESS]

Without an address it starts two workers on this machine. Every worker needs digitbench installed.
"""

import sys

import joblib
from dask.distributed import Client
from sklearn.model_selection import GridSearchCV

from experiments.data.bundled import mnist_part
from kernels.estimators import KNeighborsClassifier


def connect(address: str | None) -> Client:
    if address:
        return Client(address)
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    digits = mnist_part("train", 3000)
    grid = {"n_neighbors": [1, 3, 5], "weights": ["uniform", "distance"]}
    # Dask runs one fit per worker thread, so each fit keeps to one.
    search = GridSearchCV(KNeighborsClassifier(n_jobs=1), grid, cv=3, n_jobs=-1)
    with connect(sys.argv[1] if len(sys.argv) > 1 else None), joblib.parallel_config("dask"):
        search.fit(digits.rows, digits.labels)
    print(f"{search.best_params_} scores {search.best_score_:.2%}")

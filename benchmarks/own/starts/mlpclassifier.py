"""MLPClassifier: fit the first four fifths of the rows, and predict the others.

Nine in ten must be right. Swap the import for your own class.
"""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.neural_network import MLPClassifier


def prepare_mlpclassifier(data: tuple[np.ndarray, np.ndarray]) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""
    (x, labels), model = data, MLPClassifier(max_iter=10, random_state=0)
    warnings.filterwarnings("ignore", ".*Maximum iterations")
    cut = len(x) * 4 // 5
    return lambda: model.fit(x[:cut], labels[:cut]).predict(x[cut:])

"""KNeighborsClassifier: fit the first four fifths of the rows, and predict the others.

Nine in ten must be right. Swap the import for your own class.
"""

from collections.abc import Callable

import numpy as np
from sklearn.neighbors import KNeighborsClassifier


def prepare_kneighborsclassifier(data: tuple[np.ndarray, np.ndarray]) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""
    (x, labels), model = data, KNeighborsClassifier(algorithm="brute")
    cut = len(x) * 4 // 5
    return lambda: model.fit(x[:cut], labels[:cut]).predict(x[cut:])

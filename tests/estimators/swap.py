"""A pytest plugin that runs scikit-learn's own tests on our classes."""

from sklearn import neighbors

from kernels import estimators

for name in set(estimators.__all__) & set(neighbors.__all__):
    setattr(neighbors, name, getattr(estimators, name))

"""Each method as a skilled user would write it without Numba.

`*_python` modules use the standard library alone, and `*_numpy` modules use BLAS. They share no
code with `kernels`, so agreement between them means something.
"""

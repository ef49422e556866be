"""What every kernel stands on.

numba_internals   the one file that uses Numba's private parts
cache             where machine code is kept
waiting           Ctrl-C, and a word to the user, while Numba works
callbacks         how one kernel calls another that was compiled apart
parallel          the thread pool (resources)
reading           from what callers pass to arrays (arrays, finite, errors)
"""

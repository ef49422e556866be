"""The tutorials, reproduced and timed: one short module each, run with `python -m`.

    data        files in, arrays out
    reference   each method in pure Python and in NumPy; these never import `kernels`
    runner      flags, timing, verdicts, tables and plots

An experiment states a `Contest`: a problem, three versions that solve it, and how answers are
compared and scored. The runner does the rest.
"""

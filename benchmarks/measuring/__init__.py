"""Taking the measurements.

    rounds     the one timing policy, and what else the machine did meanwhile
    tuning     picks each peer's best setting
    memory     the peak memory of a call
    worker     a process that times one version; `workers` starts and asks them
    run        every version of a case, in turns, and again while one is unstable
    between    two revisions in turns, until the answer is clear; `revisions` builds them

A worker may load an older `kernels` (see `imports`), so what it imports at its start must not.
"""

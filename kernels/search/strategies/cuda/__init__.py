"""Exact search on an NVIDIA GPU's tensor cores, for bits and bytes.

    layout   how rows are packed, and the order and stages in which points are visited
    mma      the two PTX instructions
    device   the kernels: pack, filter and merge
    card     memory and launches
    strategy what the planner sees

Only `mma` and `device` import numba-cuda, and only once a search has passed its checks.

Points are searched in stages, each a few times longer than all before it. A stage multiplies
queries by points on the tensor cores and, in registers, compares each score with the query's k-th
best so far. The few that beat it are appended to a short list, which a merge cuts back to k. Score
and index share one integer key, so the order is the CPU's, ties included.
"""

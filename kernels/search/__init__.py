"""Exact nearest-neighbour search: checked data, times a strategy, times a collector.

    functions, index   the public face (arguments, explaining, mapped)
    out_of_core/       points beyond memory: memory maps and Dask arrays
    answers            one function for each kind of question; a tiny search is one call (at_once)
    segments           runs of points, each with its own strategy
    planner            picks the strategy (costs), and searches copies once (deduplicate)
    schedule           shares a search among threads
    strategies/        find each query's candidates
    collectors/        keep the k best, all within a radius, or every one
    selection/         the one partial sort
    data               checked rows (rows, bits, extended), and queries in their dtype (casting)
    metrics            each metric's micro-kernels, and its exact score (definitions)

Neighbours are ordered by (distance, index), a total order. So neither the strategy, nor the batch,
nor the number of threads can change an answer.
"""

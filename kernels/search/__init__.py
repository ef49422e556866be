"""Exact nearest-neighbour search.

An array travels one way:

    index       the public functions: check the input, plan, search (mapped)
    rows        raw arrays become bits, bytes or floats, with a metric's exact distance (metrics)
    extended    or, where float64 would round or underflow, pairs of floats
    plan        picks the cheapest screen for this data and batch (costs)
    nearest     shares the search among threads
    a screen    finds the candidates, in one of the ways below
    shortlist   keeps the k best of each query (ordering)

The screens, whose base class is in `screen`:

    rowwise      the definition, pair by pair
    lossless     the tile loop (steps, panels, tile, hits) on the rows themselves
    few_points   the same, with queries in the lanes
    lossy        the tile loop on short codes (codes, fitting), then exact scores (rescoring)
    cells        lossy, skipping far groups of points
    planes       bits, a point to each bit of a register
    tree         a k-d tree
    duplicates   any of these, without spare copies of points

Neighbours are ordered by (distance, index), a total order. So neither the screen, nor the batch,
nor the number of threads can change an answer.
"""

"""Exact nearest-neighbour search.

An array travels one way:

    index     the public functions: check the input, plan, search
    rows      raw arrays become bits, bytes or floats, with a metric's exact distance (metrics)
    plan      picks the cheapest screen for this data and batch
    screen    rows become codes, packed in panels
    tile      the one loop that scores every query against every panel
    select    keeps the k best per query (heap), rescoring exactly where codes are lossy

Neighbours are ordered by (distance, index), a total order. So neither the screen, nor the batch,
nor the number of threads can change an answer.
"""

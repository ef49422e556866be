"""Strategies: the ways to find each query's candidates. `strategy` has their contract.

exhaustive    every pair, by the metric's definition
direct        rough sums along the rows as they lie
tiled         the tile loop (hits, seeds) on rows whose scores there are final
interleaved   the same for few points, with a query in each lane
bit_planes    bits, a point to each bit of a register (planes); sorted, for Jaccard distance
trees         points that spread in few directions
quantized     the tile loop on short codes, which only exclude
cuda          bits and bytes on a GPU
"""

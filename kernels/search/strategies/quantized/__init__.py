"""The tile loop on short codes, which only exclude points: whatever they let through is rescored.

quantizers   the codes, and the proof that they lose no neighbour
grids        rounding them to integers
products     those for inner products
fitting      a centre, a grid and principal components, from a sample
scan         what all these strategies share
trial        how many points a code lets through on this data
widths       the strategies float32, int16, int8 and pca
few_points   few points: each query is scored and ranked while it is in cache
cells        byte codes sorted into cells, most of which a query skips
by_length    byte codes for inner products, longest first, so that a query can stop early
"""

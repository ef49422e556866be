"""Trees, for points that spread in few directions, however many columns they have.

layout     the leaves and boxes, and how points are sorted into them
descent    one query's way through them
locality   in how many directions a query's neighbours lie, which decides a tree's cost
kd_tree    the strategies: on the columns themselves, or on leading principal components
"""

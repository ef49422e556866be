"""Loops that keep a tile of sums in registers.

microkernels   the arithmetic of one tile, for each metric and kind of code
panels         both operands as a micro-kernel reads them
loop           the one loop that scores queries against points
product        the one matrix product
"""

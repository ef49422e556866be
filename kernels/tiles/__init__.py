"""Loops that keep a tile of sums in registers."""

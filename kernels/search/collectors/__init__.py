"""Collectors: what becomes of the rows that a strategy finds.

collector   the contract, and the one way from a candidate to an accepted point
rescoring   exact scores for candidates
top_k       the k nearest
radius      all within a distance
matrix      every distance
"""

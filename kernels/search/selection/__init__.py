"""Picking the best of many.

ordering    partial sorting of (value, index) pairs
shortlist   a row's best so far, under a limit
smallest    `top_k`
voting      `vote`
"""

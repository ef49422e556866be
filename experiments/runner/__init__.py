"""What experiments share.

cli                       flags and exit statuses
contest, timing, blas     timing and judging
report, plots, outputs    what is printed, drawn and saved
"""

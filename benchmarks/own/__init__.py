"""What users bring.

files      a Python file with versions of our jobs, or with a case of its own (`case`)
starts/    working files to begin from, one for each job
failures   their errors, with their part of the traceback
vectors    their rows, for the search cases
"""

"""Records, for reading.

rows         what one record says about each case
tables       one run, or several side by side; `changes` is the same for a comparison
text         those for a terminal or as Markdown
spreadsheet  CSV
page         HTML, with `charts`
"""

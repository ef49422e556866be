"""From a user's picture to a digit that looks like the training data.

opening   any file becomes an upright grey or colour image
page      finds a sheet, canvas or frame, and removes ruled lines
ink       finds the strokes, whatever the paper, light and polarity
framing   gives them the size, place and thickness of a data set's digits
"""

"""Reading digits from files. Every fault in a file is a `DataError` that names it."""

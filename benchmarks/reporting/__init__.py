"""A record as a table (rows), or as a page with charts (page, charts)."""

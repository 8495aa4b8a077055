"""The findings of a result: as plain data, in words, and as an HTML page."""

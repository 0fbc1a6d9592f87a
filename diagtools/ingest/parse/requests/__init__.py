"""A report's requests, its Python blocks and its model's quoted output, read as data. Nothing here runs any of it."""

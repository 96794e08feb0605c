"""`%%cpp` and `%%cuda` cells, which can be edited and run again."""

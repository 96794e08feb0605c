"""A library's files, options, build and symbols."""

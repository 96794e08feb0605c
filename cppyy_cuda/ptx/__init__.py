"""Reads and edits PTX."""

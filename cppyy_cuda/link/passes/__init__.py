"""Passes from PTX to PTX."""

"""Points-to analysis and effects."""

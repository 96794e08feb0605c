"""From typed operations to calls of shims."""

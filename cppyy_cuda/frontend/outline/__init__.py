"""What libclang says of a text."""

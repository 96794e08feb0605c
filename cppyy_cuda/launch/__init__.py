"""A linked program on a device: its globals, its arguments and its failures."""

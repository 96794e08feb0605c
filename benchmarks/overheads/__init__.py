"""What importing, compiling and launching cost."""

"""What the host has that the device needs: objects, globals and source files."""

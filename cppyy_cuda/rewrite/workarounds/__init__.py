"""One file for each fault of NVRTC."""

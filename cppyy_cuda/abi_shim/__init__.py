"""From one resolved call, the `extern "C"` function that Numba calls, for the device and for the host."""

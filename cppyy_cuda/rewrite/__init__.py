"""Host C++ to device C++: keep what is reached, add `__device__`, replace `throw`, keep file names and lines."""

// Empty: reflect/cuda/intrinsics.py defines the keywords of this CUDA header, which not every installation has.

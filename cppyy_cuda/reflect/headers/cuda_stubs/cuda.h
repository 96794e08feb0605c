// Empty: reflect/cuda/intrinsics.py declares what code uses of this CUDA header.

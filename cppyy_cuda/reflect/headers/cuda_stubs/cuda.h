// Empty: reflect/intrinsics.py declares what code uses of this CUDA header.

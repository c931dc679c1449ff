"""The CUDA route: Triton kernels, replayed from graphs when decoding."""

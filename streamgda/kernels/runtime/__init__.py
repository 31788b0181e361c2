"""All that touches the machinery of Numba, LLVM or CPython. Kernels are plain arithmetic."""

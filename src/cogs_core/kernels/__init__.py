"""The ground that the CPU kernels stand on: compilation, threads, SIMD lanes and 3-vectors."""

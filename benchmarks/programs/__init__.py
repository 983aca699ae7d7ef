"""Programs of several steps: each as one kernel, beside NumPy, the same steps as kernels of their own, and peers."""

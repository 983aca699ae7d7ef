"""What users call: kernels and `jit`, the ops, exports, `load`, `quantized` and `.explain`."""

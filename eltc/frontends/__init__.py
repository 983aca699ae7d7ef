"""Other ways to state a kernel or its operands: expression strings, ONNX models and Dask arrays."""

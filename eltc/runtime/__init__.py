"""Runs compiled code. It needs only NumPy, ml_dtypes and IREE's runtime, so it works where there is no compiler."""

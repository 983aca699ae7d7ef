"""Functions of installed packages under `eltc.jit`, unchanged, against the same functions on NumPy."""

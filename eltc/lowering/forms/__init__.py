"""The forms that a function takes between its graph and its MLIR. Each prints itself."""

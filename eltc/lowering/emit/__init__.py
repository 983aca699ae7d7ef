"""Turns dispatches into the data that the templates render as MLIR."""

"""From a graph to MLIR, for any back end.

`forms/` has each form of a program as typed data. `passes/` rewrites graphs, `plan/` makes loop nests and dispatches of
them, and `emit/` makes MLIR. They reach a back end only through `backend.py`.
"""

"""Whole jobs, which have a reduction, a join or a table: the workloads, and each peer's ways to do them."""

"""Turns a graph into loop nests over its operands' memory, and those into scheduled dispatches."""

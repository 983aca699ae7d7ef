"""The graph of a kernel: its nodes, and how it is traced, evaluated, printed and stored."""

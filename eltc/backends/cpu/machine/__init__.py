"""The instructions that stand for the machine primitives, with a file for each instruction set."""

"""The op table: one record per op, a file per family. `define` has the ways to add one."""

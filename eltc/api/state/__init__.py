"""The Python state that a trace compiles in, and how a later change of it is noticed."""

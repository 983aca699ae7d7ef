"""Finds the range of lengths that a call's code also serves, so that the launcher can prepare those calls itself.

The lengths that have varied become symbols with a range, and the kernel is lowered again. That is kept only if it gives
the code that this call has anyway. So a range costs no compile, and ends about where other code would be chosen.
"""

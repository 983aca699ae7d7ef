"""The stated limits. Input past one is refused at once."""

MAX_RANK = 64  # NumPy's own
MAX_NARY_INPUTS = 256
MAX_ARGUMENTS = 1024
MAX_RESULTS = 256
MAX_GRAPH_OPS = 20_000
MAX_DECISIONS = 32  # in one call: the times that an `if` or a `while` tests an array's value
MAX_SUMMED_LENGTH = 32  # of the axis that a matrix product sums over
MAX_RESULT_ELEMENTS = 1 << 40
MAX_NAMED_DIMENSIONS = 12  # of one export: each takes push constants, of which Vulkan promises 128 bytes
MAX_REDUCED_LENGTH = 1 << 33  # elements that make one result of a reduction
MAX_POSITION = 2**31 - 1  # of an index that is a value: in a table, an arange, or an argmax
MAX_KNOWN_ELEMENTS = 16  # of an array whose values passes may use; each later call must compare them
MAX_NAME_LENGTH = 200
MAX_EXPRESSION_LENGTH = 100_000

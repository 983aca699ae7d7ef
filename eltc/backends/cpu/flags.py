"""The flags that iree-compile needs for a CPU."""

# IREE links all of its C library into each executable. No kernel calls these parts, and optimizing them takes a tenth
# of a small kernel's compile. Those that a kernel for an old CPU may call, such as fmaf and floorf, stay optimized.
UNUSED_LIBRARY_FUNCTIONS = (
    *("exp", "expf", "specialcase", "log", "powf", "fmodf", "frexpf", "ldexpf", "scalbnf", "round", "roundf"),
    *("feclearexcept", "feraiseexcept", "fetestexcept", "fegetround", "__fesetround", "fegetenv", "fesetenv"),
    *(f"__math_{error}{suffix}" for error in ("invalid", "oflow", "uflow", "xflow") for suffix in ("", "f")),
    "__math_divzero",
    *("iree_h2f_ieee", "iree_f2h_ieee", "__gnu_h2f_ieee", "__gnu_f2h_ieee", "fma"),
    *("__extendhfsf2", "__extendhfdf2", "__truncsfhf2", "__truncdfhf2", "memset", "memcpy", "memmove"),
)

COMPILER_FLAGS = (
    # IREE assumes 64-byte alignment, and segfaults on most NumPy arrays. Only the subprocess takes this flag.
    "--iree-stream-resource-min-offset-alignment=1",
    *(f"--force-attribute={name}:{mark}" for name in UNUSED_LIBRARY_FUNCTIONS for mark in ("noinline", "optnone")),
)

"""The C extension. It only launches: Python plans every call, and all arithmetic is in the compiled code."""

from typing import Any, Literal, TypeAlias, final

from eltc.base.dtypes import Array, DType

_Result: TypeAlias = tuple[DType, int, int]  # type, rank, and buffer or -1
_Dispatch: TypeAlias = tuple[
    Library, str, tuple[int, ...], int
]  # the function's name, bindings, and how many constants
# An argument's index, an offset into the numbers' memory, or a constant array.
_Source: TypeAlias = tuple[Literal["argument", "numbers"], int] | tuple[Literal["constant"], Array]
# An argument's index, its lowest and highest value, the type to store it as (None to only check it), whether that is
# an integer type, and the offset into the numbers' memory.
_Number: TypeAlias = tuple[int, float, float, DType | None, bool, int]

@final
class Library:
    """An executable library, from the bytes of its ELF file. Raises ValueError, with the reason, if it cannot load."""

    def __init__(self, elf: bytes, /) -> None: ...
    def exports(self) -> list[str]: ...

@final
class Launch:
    """A launch plan. Raises ValueError if a dispatch's counts of constants and bindings are not its function's.

    The call's buffers are the inputs, then the results that are written, then scratch. `overwrites` has the pairs
    (result's buffer, input) that may be the same memory. `sizes` is all that depends on lengths:

    - for each buffer, its bytes before the first element, and in all;
    - for each result, its shape, and then its strides in bytes;
    - for each dispatch, its constants, workgroups, threads, and estimated nanoseconds on one thread.
    """

    def __init__(
        self,
        input_count: int,
        buffer_count: int,
        results: tuple[_Result, ...],
        overwrites: tuple[tuple[int, int], ...],
        dispatches: tuple[_Dispatch, ...],
        sizes: tuple[int, ...],
        /,
    ) -> None: ...
    def run(self, inputs: tuple[Array, ...], outs: tuple[Array | None, ...], overwrites: bool, /) -> tuple[Array, ...]:
        """The arrays must be laid out as planned. `overwrites` says that one of `outs` is exactly over an input."""

@final
class WarmCall:
    """A launch, and where its inputs are in a call. Arguments count the positional ones first, then the keywords.

    `numbers_memory` is the initial content of the buffers of numbers, and `out` is the index of `out=`, or -1.
    """

    def __init__(
        self,
        launch: Launch,
        sources: tuple[_Source, ...],
        numbers_memory: bytes,
        numbers: tuple[_Number, ...],
        out: int,
        returns_tuple: bool,
        /,
    ) -> None: ...

@final
class Family:
    """Calls like `model` but for their lengths and strides. `watched` is as for `_remember_call`.

    The first registers hold the measures: the length and the stride of each axis of each of the call's arrays.
    Each instruction, an opcode of runtime/family.py and two operands, sets the next register. `sizes` names the
    register for each of the launch's sizes. A call is not in the family if a condition fails or an int64 overflows.
    """

    def __init__(
        self,
        model: WarmCall,
        watched: tuple[tuple[int | Array, ...], ...],
        measure_count: int,
        instructions: tuple[tuple[int, int, int], ...],
        sizes: tuple[int, ...],
        /,
    ) -> None: ...

class WarmCallable:
    """Serves the calls that it was told to remember, and leaves the others to `_call_in_python`.

    It forgets all of them when an environment variable of eltc's changes.
    """

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def _call_in_python(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        """A subclass defines this."""

    def _remember_call(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        watched: tuple[tuple[int | Array, ...], ...],
        call: WarmCall,
        /,
    ) -> bool:
        """Makes `call` serve every call like this one. Returns False if the arguments are too many or too odd.

        Calls are alike if their arrays have the same layouts, their numbers the same types, their strings the same
        text, their tuples and lists alike items, and their other arguments are the same objects. The arguments (or
        arrays) in `watched` must have the same bits too. Those come in stages, and which arguments a stage watches
        may depend on the values in the stages before it.
        """

    def _remember_family(self, args: tuple[Any, ...], kwargs: dict[str, Any], family: Family, /) -> bool:
        """As `_remember_call`, for calls that are alike but for the lengths and strides of their arrays."""

    def _set_guards(self, guards: tuple[tuple[object, str, object], ...], /) -> None:
        """Calls go to Python unless each (dict or object, name, value) still has that very value under the name."""

def set_tracing(active: bool, /) -> None:
    """While it is true, all calls on this thread go to Python."""

def empty(dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...], /) -> Array:
    """An array without gaps that starts on a cache line. It owns its memory, which is recycled if it is large."""

def call_on_tensors(
    library: tuple[Any, ...], kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], records_gradients: bool, /
) -> Any:
    """Calls `kernel` on read-only views of tensors, and gives tensors on the memory of its results.

    `library` has the tensors' `__dlpack_c_exchange_api__`; their classes; a tuple with ml_dtypes' types at DLPack's
    codes for them; the name "requires_grad"; the method `is_neg`; and a function that converts any other result.
    It calls nothing, and returns NotImplemented, unless each argument is a number, a string, None or a tensor with
    its values in memory on the CPU, which with `records_gradients` must need no gradient.
    """

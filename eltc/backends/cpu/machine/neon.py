"""The machine primitives on Arm. LLVM finds the best widening multiply-add in the portable form."""

from __future__ import annotations

from eltc.backends.cpu.machine.unit import VectorUnit
from eltc.base.dtypes import I8, I16, I32, U8, DType
from eltc.scalar import vectors
from eltc.scalar.ranges import Ranges
from eltc.scalar.values import Value, convert

_TABLE_BYTES = 64  # four registers, which one instruction searches


def _call(name: str, dtype: DType, lanes: int, *args: Value) -> Value:
    return vectors.intrinsic(f"aarch64.neon.{name}", dtype, lanes, *args)


class Neon(VectorUnit):
    has_byte_primitives = True
    has_high_product = True

    def __init__(self) -> None:
        super().__init__(16)
        self.lookup_weights = (2, 18)

    def _halved(self, x: Value, dtype: DType) -> Value:
        name = "sqxtun" if dtype == U8 else "sqxtn"
        return vectors.concatenate([_call(name, dtype, 8 // dtype.itemsize, part) for part in self.registers(x)])

    def round(self, x: Value) -> Value:
        ratio, zero_point = x.args
        # The conversion saturates, and gives 0 for NaN.
        name = "fcvtas" if x.primitive == "round_away" else "fcvtns"
        whole = vectors.concatenate([_call(name, I32, 4, part) for part in self.registers(ratio)])
        shifted = vectors.intrinsic("sadd.sat", I16, self.lanes, self._halved(whole, I16), convert(zero_point, I16))
        return self._halved(shifted, x.dtype)

    def narrow(self, x: Value) -> Value:
        (wide,) = x.args
        assert x.dtype in (I8, U8)
        return self._halved(self._words(wide) if wide.dtype == I32 else wide, x.dtype)

    def _words(self, x: Value) -> Value:
        """An int32, saturated to int16. A long shift needs only the high half, which comes out of a sum for free."""
        if x.primitive == "shr" and Ranges()[x.args[1]].low >= 16:
            return convert(x.args[0] >> 16, I16) >> convert(x.args[1] - 16, I16)
        return self._halved(x, I16)

    def high_product(self, x: Value) -> Value:
        return vectors.concatenate([_call("sqdmulh", I32, 4, *pair) for pair in zip(*map(self.registers, x.args))])

    def look_up_bytes(self, index: Value, table: Value) -> Value:
        parts = vectors.split(table, table.immediate, 16)
        if len(parts) == 1:
            return _call("tbl1", U8, 16, *parts, index)
        # An index past its table gives 0 in tbl, and keeps the lane in tbx.
        found = _call("tbl4", U8, 16, *parts[:4], index)
        for start in range(_TABLE_BYTES, table.immediate, _TABLE_BYTES):
            found = _call("tbx4", U8, 16, found, *parts[start // 16 :][:4], index - start)
        return found

"""The machine primitives on x86, in registers of 16, 32 or 64 bytes.

Its packs and unpacks work inside each block of 16 bytes, and so leave the lanes in another order. A result ends in the
shuffle that restores the order, which instruction selection then cancels against others or moves to the fewest bytes.
"""

from __future__ import annotations

from eltc.backends.cpu.machine.unit import VectorUnit
from eltc.backends.cpu.target import Cpu
from eltc.base.dtypes import F32, I8, I16, I32, U8, DType
from eltc.scalar import machine, vectors
from eltc.scalar.values import Value, bitcast, bits, const, convert, greater, is_nan, lesser, select, speculate

_BLOCK = 16
# LLVM's name for each instruction, by the bytes of a register.
_INTRINSICS = {
    "cvttps2dq": {16: "sse2.cvttps2dq", 32: "avx.cvtt.ps2dq.256", 64: "avx512.mask.cvttps2dq.512"},
    "cvtps2dq": {16: "sse2.cvtps2dq", 32: "avx.cvt.ps2dq.256", 64: "avx512.mask.cvtps2dq.512"},
    "packssdw": {16: "sse2.packssdw.128", 32: "avx2.packssdw", 64: "avx512.packssdw.512"},
    "packsswb": {16: "sse2.packsswb.128", 32: "avx2.packsswb", 64: "avx512.packsswb.512"},
    "packuswb": {16: "sse2.packuswb.128", 32: "avx2.packuswb", 64: "avx512.packuswb.512"},
    "pmaddwd": {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"},
    "psraw": {16: "sse2.psrai.w", 32: "avx2.psrai.w", 64: "avx512.psrai.w.512"},
    "pshufb": {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"},
    "scalefps": {64: "avx512.mask.scalef.ps.512"},
    "vpdpbusd": {64: "avx512.vpdpbusd.512"},
    "vpdpwssd": {64: "avx512.vpdpwssd.512"},
    "vpermi2b": {64: "avx512.vpermi2var.qi.512"},
    "vpermi2ps": {64: "avx512.vpermi2var.ps.512"},
}
_PACKS = {I16: "packssdw", I8: "packsswb", U8: "packuswb"}
_CURRENT_ROUNDING = 4


class X86(VectorUnit):
    has_byte_primitives = True

    def __init__(self, cpu: Cpu):
        super().__init__(cpu.vector_bytes)
        self._has_vbmi = "avx512vbmi" in cpu.features
        self._has_vnni = "avx512vnni" in cpu.features and self.lanes == 64
        self.picks = self.lanes == 64
        self.lookup_weights = (2, 5 if self._has_vbmi else 32)

    def _call(self, name: str, dtype: DType, *args: Value) -> Value:
        return vectors.intrinsic(f"x86.{_INTRINSICS[name][self.lanes]}", dtype, self.lanes // dtype.itemsize, *args)

    def _view(self, register: Value, dtype: DType) -> Value:
        return vectors.reinterpret(register, dtype, self.lanes // dtype.itemsize)

    def _pack(self, x: Value, dtype: DType) -> Value:
        parts = self.registers(x)
        return vectors.concatenate([self._call(_PACKS[dtype], dtype, *pair) for pair in zip(parts[::2], parts[1::2])])

    def _packed_lanes(self, itemsize: int) -> list[int]:
        """For each lane after packing elements of this size down to bytes, the lane that it came from."""
        run, register = _BLOCK // itemsize, self.lanes // itemsize
        return [i % _BLOCK // run * register + i // _BLOCK * run + i % run for i in range(self.lanes)]

    def _in_order(self, packed: Value, itemsize: int) -> Value:
        return vectors.shuffle(map(self._packed_lanes(itemsize).index, range(self.lanes)), packed)

    def _nearest_words(self, x: Value) -> Value:
        """NaN, and a float beyond int32, give -32768."""
        unmasked = vectors.entries([0] * 16, I32), vectors.immediate(-1, I16), vectors.immediate(_CURRENT_ROUNDING, I32)
        name, x = ("cvttps2dq", x.args[0]) if x.primitive == "trunc" else ("cvtps2dq", x)
        whole = [self._call(name, I32, part, *unmasked * (self.lanes == 64)) for part in self.registers(x)]
        return self._pack(vectors.concatenate(whole), I16)

    def round(self, x: Value) -> Value:
        ratio, zero_point = x.args
        fast, careful = ratio.args[::2] if ratio.primitive == "rounds_alike" else (ratio, ratio)
        if x.primitive == "round_away":
            # Setting the last bit moves a half outwards, and takes no other float across one.
            fast, careful = bitcast(bits(fast) | 1, F32), machine.rounded_away(careful)
        words = self._nearest_words(fast)
        careful = select(is_nan(careful), 0, greater(lesser(careful, 2**15), -(2**15)))
        words = speculate(words, words <= -(2**15), self._nearest_words(careful))
        shifted = vectors.intrinsic("sadd.sat", I16, self.lanes, words, self._as_packed(convert(zero_point, I16)))
        return self._in_order(self._pack(shifted, x.dtype), 4)

    def _as_packed(self, x: Value) -> Value:
        """`x` in the order in which packssdw leaves the lanes."""
        order = dict(zip(self._packed_lanes(2), self._packed_lanes(4)))
        return vectors.shuffle(map(order.__getitem__, range(self.lanes)), x)

    def narrow(self, x: Value) -> Value:
        (wide,) = x.args
        words = self._pack(wide, I16) if wide.dtype == I32 else wide
        return self._in_order(self._pack(words, x.dtype), wide.dtype.itemsize)

    def _unpack(self, a: Value, b: Value) -> list[Value]:
        """The elements of two registers in turns: those from the low half of each block, and those from the high."""
        lanes, half = self.lanes // a.dtype.itemsize, _BLOCK // 2 // a.dtype.itemsize
        halves = (range(start, lanes, 2 * half) for start in (0, half))
        return [
            vectors.shuffle((start + i + side for start in starts for i in range(half) for side in (0, lanes)), a, b)
            for starts in halves
        ]

    def _centred(self, code: Value, zero: Value) -> Value:
        """`code - zero` as words, in the order in which unpacking leaves them."""
        if code.dtype == I8:
            code, zero = bitcast(code ^ -128, U8), zero + 128
        return vectors.concatenate([self._view(part, I16) for part in self._unpack(code, const(0, U8))]) - zero

    def centred_product(self, x: Value) -> Value:
        a, b = map(self._centred, x.args[:2], x.args[2:])
        low, high = map(self.registers, (a * b, convert(convert(a, I32) * convert(b, I32) >> 16, I16)))
        parts = [self._view(part, I32) for halves in zip(low, high) for part in self._unpack(*halves)]
        return self._in_order_of_bytes(vectors.concatenate(parts))

    def _in_order_of_bytes(self, unpacked: Value) -> Value:
        """Puts 32-bit lanes that bytes were unpacked into back in the order of those bytes."""
        return vectors.shuffle(self._packed_lanes(4), unpacked)

    def weighted_sum(self, x: Value) -> Value:
        """pmaddwd has 16-bit weights. A weight's low 8 bits multiply the operand, and the rest 256 times it."""
        *operands, a_weight, b_weight, total = x.args
        for operand, weight in zip(operands, (a_weight, b_weight)):
            total = total + weight * 128 if operand.dtype == U8 else total
        a, b = (bitcast(operand ^ 128, I8) if operand.dtype == U8 else operand for operand in operands)
        high = self._view(self.registers(a_weight >> 8 & 0xFFFF | b_weight >> 8 << 16)[0], I16)
        low_bits = a_weight & 255 | (b_weight & 255) << 16
        scaled = [part for pairs in self._unpack(a, b) for part in self._unpack(const(0, I8), pairs)]
        if self._has_vnni:  # whose sums of byte products need no second copy of the operands
            start, low = self.registers(total)[0], self._view(self.registers(low_bits << 8)[0], U8)
            parts = [self._call("vpdpbusd", I32, start, low, part) for part in scaled]
            parts = [
                self._call("vpdpwssd", I32, so_far, self._view(part, I16), high) for so_far, part in zip(parts, scaled)
            ]
            total = vectors.concatenate(parts)
        else:
            scaled = [self._view(part, I16) for part in scaled]
            plain = [self._call("psraw", I16, part, vectors.immediate(8, I32)) for part in scaled]
            for parts, weights in ((scaled, high), (plain, self._view(self.registers(low_bits)[0], I16))):
                total = total + vectors.concatenate([self._call("pmaddwd", I32, part, weights) for part in parts])
        return self._in_order_of_bytes(total)

    def look_up_bytes(self, index: Value, table: Value) -> Value:
        if self._has_vbmi and table.immediate == 256:
            parts = vectors.split(table, 256, 64)
            low, high = (self._call("vpermi2b", U8, a, index, b) for a, b in (parts[:2], parts[2:]))
            return select(bitcast(index, I8) < 0, high, low)
        blocks = [
            vectors.shuffle((start + i % _BLOCK for i in range(self.lanes)), table)
            for start in range(0, table.immediate, _BLOCK)
        ]
        if len(blocks) == 1:
            return self._call("pshufb", U8, blocks[0], index)
        # pshufb gives 0 where an index has its top bit set, so one of each two gives the entry.
        found = [
            self._call("pshufb", U8, low, index) | self._call("pshufb", U8, high, index ^ 128)
            for low, high in zip(blocks[:8], blocks[8:])
        ]
        for bit in (4, 5, 6):
            is_set = bitcast(index << 7 - bit, I8) < 0
            found = [select(is_set, high, low) for low, high in zip(found[::2], found[1::2])]
        return found[0]

    def pick(self, x: Value, lanes: int) -> Value:
        low, high = (vectors.entries(half, F32) for half in (x.items[:16], x.items[16 : machine.PICK_ENTRIES]))
        found = [self._call("vpermi2ps", F32, low, index, high) for index in _in_sixteens(x.args[0], lanes)]
        return vectors.shuffle(range(lanes), vectors.concatenate(found))

    def scalef(self, x: Value, lanes: int) -> Value:
        unmasked = vectors.entries([0] * 16, F32), vectors.immediate(-1, I16), vectors.immediate(_CURRENT_ROUNDING, I32)
        pairs = zip(*(_in_sixteens(arg, lanes) for arg in x.args))
        scaled = [self._call("scalefps", F32, *pair, *unmasked) for pair in pairs]
        return vectors.shuffle(range(lanes), vectors.concatenate(scaled))


def _in_sixteens(x: Value, lanes: int) -> list[Value]:
    """Whole registers of 32-bit lanes. The last is filled up with its last lane."""
    return [vectors.shuffle((min(i, lanes - 1) for i in range(n, n + 16)), x) for n in range(0, lanes, 16)]

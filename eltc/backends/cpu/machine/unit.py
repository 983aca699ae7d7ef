"""What the instruction sets have in common."""

from __future__ import annotations

from eltc.base.dtypes import U8
from eltc.scalar import vectors
from eltc.scalar.values import Value


class VectorUnit:
    """One that has only the portable forms. A subclass has a method for each primitive that it does better.

    The operands of a byte primitive have `lanes` lanes: one register of bytes, or four of float32.
    """

    has_byte_primitives = False
    has_high_product = False
    picks = False

    def __init__(self, lanes: int):
        self.lanes = lanes
        self.lookup_weights = (3 * lanes, 3 * lanes)  # a gather moves each lane by itself

    def registers(self, x: Value) -> list[Value]:
        return vectors.split(x, self.lanes, self.lanes // x.dtype.itemsize)

    def round(self, x: Value) -> Value:
        return x

    def narrow(self, x: Value) -> Value:
        return x

    def weighted_sum(self, x: Value) -> Value:
        """The machine's form of a weighted sum. Its weights are the same in all lanes."""
        return x

    def centred_product(self, x: Value) -> Value:
        """The machine's form of a centred product. Its zeros are the same in all lanes."""
        return x

    def high_product(self, x: Value) -> Value:
        return x

    def look_up_bytes(self, index: Value, table: Value) -> Value:
        raise NotImplementedError

    def pick(self, x: Value, lanes: int) -> Value:
        raise NotImplementedError

    def scalef(self, x: Value, lanes: int) -> Value:
        raise NotImplementedError

    def lookup(self, x: Value) -> Value:
        """Each byte of an entry comes from a table of its own, and they are then interleaved."""
        (count,), size = x.items, x.dtype.itemsize
        table = vectors.reinterpret(vectors.table(f"x{x.immediate}", x.dtype, count), U8, count * size)
        length = max(count, 16)  # the least that an instruction takes
        planes = (vectors.shuffle((i % count * size + byte for i in range(length)), table) for byte in range(size))
        found = [vectors.shuffle(range(self.lanes), self.look_up_bytes(x.args[0], plane)) for plane in planes]
        order = (byte * self.lanes + lane for lane in range(self.lanes) for byte in range(size))
        return vectors.reinterpret(vectors.shuffle(order, vectors.concatenate(found)), x.dtype, self.lanes)

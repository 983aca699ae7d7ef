"""Derives the polynomials and constants of the elementary functions, and writes coefficients.py.

Run it from anywhere, without arguments: `python tools/derive_coefficients.py`.
"""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import mpmath as mp  # type: ignore[import-untyped]

OUTPUT = Path(__file__).resolve().parent.parent / "eltc/scalar/elementary/coefficients.py"
GRID_POINTS = 800
PIECES = 32  # the entries of a table that `machine.pick` takes

Real: TypeAlias = Any
Function: TypeAlias = Callable[[Real], Real]


class Format(NamedTuple):
    name: str
    width: int
    precision: int
    bias: int

    def pick(self, single: Any, double: Any) -> Any:
        return single if self.width == 32 else double


FORMATS = (Format("F32", 32, 24, 127), Format("F64", 64, 53, 1023))


class Entry(NamedTuple):
    name: str
    meaning: str
    numbers: Sequence[float]
    error: float | None = None  # of a fit before its coefficients are rounded, in units of 2^-precision


def rounded(x: Real, bits: int) -> float:
    with mp.workprec(bits):
        return float(+x)


def split(x: Real, *widths: int) -> list[float]:
    """Floats with so many significant bits each, whose sum approaches x."""
    parts: list[float] = []
    for width in widths:
        parts.append(rounded(x - mp.fsum(parts), width))
    return parts


def evaluate(coefficients: Sequence[Real], x: Real) -> Real:
    return mp.polyval(coefficients[::-1], x)


def chebyshev_grid(low: Real, high: Real) -> list[Real]:
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    return [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]


def alternating_extrema(errors: Sequence[Real], count: int) -> list[int]:
    runs = itertools.groupby(range(len(errors)), lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(
    function: Function, weight: Function, grid: Sequence[Real], terms: int, denominator_degree: int = 0
) -> tuple[list[Real], list[Real], Real]:
    """P, Q with Q(0) = 1, and the largest of |weight · (P/Q - function)|, which they minimize on the grid."""
    targets, weights = [function(x) for x in grid], [weight(x) for x in grid]
    count = terms + denominator_degree + 1
    nodes = [(2 * i + 1) * len(grid) // (2 * count) for i in range(count)]
    denominator = [mp.mpf(1)]
    for _ in range(60):
        # The error term takes Q from the round before, which keeps the equations linear.
        rows = [
            [grid[i] ** k for k in range(terms)]
            + [-targets[i] * grid[i] ** (k + 1) for k in range(denominator_degree)]
            + [(-1) ** row * evaluate(denominator, grid[i]) / weights[i]]
            for row, i in enumerate(nodes)
        ]
        *solution, level = mp.lu_solve(mp.matrix(rows), mp.matrix([targets[i] for i in nodes]))
        numerator, denominator = solution[:terms], [mp.mpf(1), *solution[terms:]]
        errors = [
            w * (evaluate(numerator, x) / evaluate(denominator, x) - y) for x, y, w in zip(grid, targets, weights)
        ]
        worst = max(map(abs, errors))
        if worst < 1.01 * abs(level):
            return numerator, denominator, worst
        if len(peaks := alternating_extrema(errors, count)) == count:
            nodes = peaks
    raise ArithmeticError("the Remez exchange did not converge")


def fit(
    form: Format,
    name: str,
    meaning: str,
    terms: tuple[int, int],
    interval: tuple[Real, Real],
    function: Function,
    weight: Function,
) -> Entry:
    coefficients, _, error = remez(function, weight, chebyshev_grid(*interval), form.pick(*terms))
    numbers = [rounded(c, form.precision) for c in coefficients]
    return Entry(name, meaning, numbers, float(error * 2**form.precision))


def fit_exp2(form: Format, name: str, terms: tuple[int, int], remark: str = "") -> Entry:
    about = f"2^r = 1 + r·P(r) for |r| <= 1/2{remark}"
    return fit(form, name, about, terms, (-0.5, 0.5), lambda r: (2**r - 1) / r, lambda r: (abs(r) + 0.01) / 2**r)


def fit_odd(form: Format, name: str, terms: tuple[int, int], limit: Real, function: Function) -> Entry:
    return fit(
        form,
        name,
        f"{name.lower()}(x) = x + x³·P(x²) for |x| <= {float(limit):.3g}",
        terms,
        (0, mp.mpf(limit) ** 2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def exponentials(form: Format) -> Iterator[Entry]:
    full, reach = form.precision, mp.ln2 / 2 * 1.005
    short = full - (2 * form.bias).bit_length()
    yield Entry("LN2", "ln 2; an exponent times the first part is exact", split(mp.ln2, short, full))
    yield fit(
        form,
        "EXP",
        "exp(r) = 1 + r + r²·P(r) for |r| <= ln(2)/2",
        (5, 10),
        (-reach, reach),
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: (r**2 + 1e-4) / mp.exp(r),
    )
    yield fit(
        form,
        "EXPM1",
        "The same, with an error that is small relative to exp(r) - 1",
        (6, 11),
        (-reach, reach),
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r) + 0.01,
    )
    yield fit_exp2(form, "EXP2", (6, 11))
    yield fit_odd(form, "SINH", (4, 7), 1, mp.sinh)
    yield fit_odd(form, "TANH", (5, 12), 0.625, mp.tanh)


def logarithms(form: Format) -> Iterator[Entry]:
    full, root = form.precision, mp.sqrt(2)
    short = full - (2 * form.bias).bit_length()
    ratio = (root - 1) / (root + 1)
    yield Entry("LOG2_E", "log2(e)", split(1 / mp.ln2, full, full))
    yield Entry("LOG10_E", "log10(e)", split(1 / mp.ln10, full, full))
    yield Entry("LOG10_2", "log10(2), split as LN2 is", split(mp.log10(2), short, full))
    yield Entry("THIRD", "1/3", split(mp.mpf(1) / 3, full, full))
    if form.width == 32:
        yield fit(
            form,
            "LOG1P",
            "log(1 + f) = f - f²/2 + f³·P(f) for √½ <= 1 + f <= √2",
            (8, 0),
            (1 / root - 1, root - 1),
            lambda f: (mp.log1p(f) - f + f**2 / 2) / f**3,
            lambda f: (f**2 + 1e-4) * f / mp.log1p(f),
        )
    else:
        yield fit_odd(form, "ARCTANH", (0, 7), ratio, mp.atanh)
    yield fit(
        form,
        "ARCTANH_PRECISE",
        "arctanh(s) = s + s³/3 + s⁵·P(s²) for |s| <= 0.172",
        (3, 7),
        (0, ratio**2),
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
    )


def trigonometry(form: Format) -> Iterator[Entry]:
    full, reach = form.precision, mp.pi / 4 * 1.002
    short = full - form.pick(12, 22)
    yield Entry("HALF_PI", "π/2", split(mp.pi / 2, full, full))
    yield Entry("QUARTER_PI", "π/4 as 3/4 and the rest", split(mp.pi / 4, 2, full))
    yield Entry("REDUCTION_LIMIT", "Where HALF_PI_PARTS stop being enough", [1.5 * 2 ** (full - short)])
    # The leading parts end no lower than the last bit of a reduced angle, so that subtracting them is exact.
    leading = split(mp.pi / 2, short)
    leading.append(float(mp.nint((mp.pi / 2 - leading[0]) * 2**full) / 2**full))
    yield Entry(
        "HALF_PI_PARTS",
        "π/2; a count of quadrants times any part but the last is exact",
        leading + split(mp.pi / 2 - mp.fsum(leading), short, *form.pick([short, full], [full])),
    )
    words = (form.bias - full + 1 + form.width) // form.width + 4
    with mp.workprec(words * form.width + 64):
        digits = int(mp.ldexp(2 / mp.pi, (words - 1) * form.width - 2))
    yield Entry(
        "INVERSE_TWO_PI_WORDS",
        "1/(2π) in words as wide as the type, starting with the integer part",
        [(digits >> form.width * i) % 2**form.width for i in reversed(range(words))],
    )
    yield fit_odd(form, "SIN", (3, 6), reach, mp.sin)
    yield fit(
        form,
        "COS",
        "cos(x) = 1 - x²/2 + x⁴·P(x²) for |x| <= π/4",
        (3, 6),
        (0, reach**2),
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2 / mp.cos(mp.sqrt(z)),
    )
    yield fit_odd(form, "ARCSIN", (5, 12), 0.5, mp.asin)
    yield fit_odd(form, "ARCTAN", (6, 13), 0.55, mp.atan)


def scaled_erfc(x: Real) -> Real:
    return mp.exp(x**2) * mp.erfc(x)


def error_functions(form: Format) -> Iterator[Entry]:
    full, saturation, underflow = form.precision, form.pick(3.9375, 6.0), form.pick(10.25, 27.5)
    yield fit(
        form,
        "ERF",
        "erf(x) = x + x·P(x²) for |x| <= 1",
        (7, 12),
        (0, 1),
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    )
    yield Entry("ERF_LIMIT", "Where erf rounds to 1", [saturation])
    yield fit(
        form,
        "ERF_TAIL",
        "erfc(1 + u) = P(u)⁴ up to ERF_LIMIT, with a small absolute error",
        (9, 21),
        (0, saturation - 1),
        lambda u: mp.erfc(1 + u) ** 0.25,
        lambda u: 4 * max(mp.erfc(1 + u), 2.0**-full) ** 0.75,
    )

    def flattened(t: Real) -> Real:
        x = 3 * (1 + t) / (1 - t)
        return scaled_erfc(x) * (x + 0.4375)

    yield Entry("ERFC_LIMIT", "Where erfc rounds to 0", [underflow])
    yield fit(
        form,
        "ERFC",
        "erfc(x) = exp(-x²)·(9/16 + P((x - 3)/(x + 3)))/(x + 7/16) from 1/2 to ERFC_LIMIT",
        (10, 22),
        (mp.mpf(-5) / 7, mp.mpf(underflow - 3) / (underflow + 3)),
        lambda t: flattened(t) - 0.5625,
        lambda t: 1 / flattened(t),
    )


def activations(form: Format) -> Iterator[Entry]:
    full, terms, limit = form.precision, form.pick(5, 10), mp.sqrt(2 * form.bias * mp.ln2)
    peak = rounded(1 / mp.sqrt(2 * mp.pi), full)

    def hazard(x: Real) -> Real:
        return 2 * peak / scaled_erfc(x / mp.sqrt(2))

    grid = [4 * t / (1 - t) for t in chebyshev_grid(0, limit / (limit + 4))]
    numerator, denominator, error = remez(lambda x: hazard(x) - x, lambda x: 1 / hazard(x), grid, terms, terms - 1)
    yield Entry("NORMAL_PEAK", "1/√(2π)", [peak])
    yield Entry(
        "NORMAL_TAIL_NUMERATOR",
        "P in erfc(x/√2)/2 = NORMAL_PEAK·exp(-x²/2)/(x + P(x)/Q(x)), from 0 until the exponential underflows",
        [rounded(c, full) for c in numerator],
        float(error * 2**full),
    )
    yield Entry("NORMAL_TAIL_DENOMINATOR", "Its Q", [rounded(c, full) for c in denominator])
    cubic = mp.mpf("0.044715")
    yield Entry("GELU_FACTOR", "0.044715·√(8/π)", split(cubic * mp.sqrt(8 / mp.pi), full, full))
    yield Entry("GELU_OFFSET", "1/0.044715, with a short first part", split(1 / cubic, full - 6, full))


def pieces(form: Format) -> Iterator[Entry]:
    if form.width != 32:
        return
    full, width = form.precision, mp.mpf(3) / 16

    def normal_piece(middle: Real) -> tuple[list[Real], list[Real], Real]:
        grid = chebyshev_grid(-width / 2 * bool(middle), width / 2)[::8]
        return remez(lambda t: mp.ncdf(-middle - t), lambda t: 1 / mp.ncdf(-middle - t), grid, 7)

    fits = [normal_piece(i * width) for i in range(PIECES)]
    yield Entry("NORMAL_PIECE_WIDTH", "The distance between the middles of NORMAL_PIECES", [float(width)])
    yield Entry(
        "NORMAL_PIECES",
        "erfc((middle + t)/√2)/2 = P(t): the constant terms of all pieces, then their next coefficients, and so on",
        [rounded(fit[0][k], full) for k in range(7) for fit in fits],
        float(max(fit[2] for fit in fits) * 2**full),
    )
    inverses = [mp.nint(64 / (1 + mp.mpf(i) / PIECES)) / 64 for i in range(PIECES)]
    # The first part has no lower bits than that of LN2, so that their sum is exact.
    logs = [(-mp.log(inverse), mp.nint(-mp.log(inverse) * 2**16) / 2**16) for inverse in inverses]
    yield Entry("LOG_INVERSES", "1/(1 + i/32), to 6 bits", [*map(float, inverses)])
    yield Entry("LOG_TABLE", "-log(LOG_INVERSES), a short first part", [float(high) for _, high in logs])
    yield Entry("LOG_TABLE_LOW", "The rest", [rounded(whole - high, full) for whole, high in logs])
    powers = [2 ** (mp.mpf(i) / PIECES) for i in range(PIECES)]
    yield Entry("EXP_STEP", "ln(2)/32", split(mp.ln2 / PIECES, full, full))
    yield Entry("EXP_TABLE", "2^(i/32)", [rounded(x, full) for x in powers])
    yield Entry("EXP_TABLE_LOW", "Its relative error", [rounded(x / rounded(x, full) - 1, full) for x in powers])


def short_activations(form: Format) -> Iterator[Entry]:
    if form.width != 32:
        return
    yield fit_exp2(form, "MEDIUM_EXP2", (5, 5), ", with fewer terms")
    yield fit_exp2(form, "SHORT_EXP2", (4, 4), ", with fewer terms")
    yield fit(
        form,
        "SHORT_NORMAL_TAIL",
        "erfc(x/√2)/2 = P(x)³² for x from 0 to 5.5, with an error that is small in x times it",
        (6, 6),
        (0, 5.5),
        lambda x: mp.root(mp.ncdf(-x), 32),
        lambda x: 32 * (x + 0.25) * mp.root(mp.ncdf(-x), 32) ** 31,
    )


def render(entries: dict[str, Entry]) -> str:
    """One table, from its entry for each format."""
    first = next(iter(entries.values()))
    kind = type(first.numbers[0]).__name__
    lines = [f"# {first.meaning}", f"{first.name}: dict[DType, tuple[{kind}, ...]] = {{"]
    for name, entry in entries.items():
        texts = [f"0x{n:X}" if isinstance(n, int) else repr(n) for n in entry.numbers]
        if entry.error is not None:
            lines.append(f"    # error {entry.error:.2g}")
        if len(texts) <= 2:
            lines.append(f"    {name}: ({', '.join(texts)}{',' * (len(texts) == 1)}),")
        else:
            rows = textwrap.wrap(", ".join(texts) + ",", 112, break_on_hyphens=False)
            lines += [f"    {name}: (", *(f"        {row}" for row in rows), "    ),"]
    return "\n".join([*lines, "}"])


HEADER = '''"""Written by tools/derive_coefficients.py; change that script rather than this file.

Polynomials start at the constant term. The error of a fit is that before its coefficients are rounded, in
units of 2⁻²⁴ or 2⁻⁵³. A constant that is given as several numbers is their sum.
"""

from eltc.base.dtypes import F32, F64, DType

# fmt: off'''


def main() -> None:
    mp.mp.prec = 256
    tables: dict[str, dict[str, Entry]] = {}
    for family in (exponentials, logarithms, trigonometry, error_functions, activations, pieces, short_activations):
        for form in FORMATS:
            for entry in family(form):
                tables.setdefault(entry.name, {})[form.name] = entry
    OUTPUT.write_text("\n\n".join([HEADER, *map(render, tables.values())]) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

"""Names, comments and formulas as C text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import DType
from eltc.base.errors import ArgumentError
from eltc.base.symbolic import Size

# The keywords of C and C++, and the system headers' macros that are not in upper case.
_RESERVED = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
complex concept const const_cast consteval constexpr constinit continue decltype default delete do double
dynamic_cast else enum errno explicit export extern false far float for friend goto i386 if imaginary inline int
interface linux long mutable namespace near new noexcept not not_eq nullptr operator or or_eq private protected
public register reinterpret_cast requires restrict return short signed sizeof small static static_assert static_cast
stderr stdin stdout struct switch template this thread_local throw true try typedef typeid typename typeof union
unix unsigned using virtual void volatile while xor xor_eq
L_ctermid L_cuserid L_tmpnam P_tmpdir math_errhandling noreturn sa_handler sa_sigaction st_atime st_ctime st_mtime
"""
_LIKE_A_MACRO_OR_TYPE = re.compile(r"[A-Z][A-Z0-9_]+|I|.*_t|(M_[A-Z0-9]|PRI|SCN|si_|sigev_).*")


def word(name: str) -> str:
    """Letters, digits and single underscores."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[A-Za-z0-9]+", plain))


def identifier(name: str, otherwise: str) -> str:
    text = word(name) or otherwise
    text = f"{otherwise}_{text}" if text[0].isdigit() else text
    return f"{text}_" if text in _RESERVED.split() or _LIKE_A_MACRO_OR_TYPE.fullmatch(text) else text


def identifiers(code: str) -> set[str]:
    """Those that are taken in a file with this code."""
    return {*re.findall(r"\w+", re.sub(r"/\*.*?\*/|//[^\n]*", "", code, flags=re.DOTALL)), *_RESERVED.split()}


def distinct(names: Iterable[str]) -> list[str]:
    """Numbers the names that repeat. It serves the parameters of a prototype, which are only labels."""
    found: list[str] = []
    for name in names:
        found.append(
            next(each for each in (name, *(f"{name}{i}" for i in range(2, len(found) + 3))) if each not in found)
        )
    return found


def refuse_clashes(symbols: Iterable[tuple[str, str]]) -> None:
    """Each is a C name, and what it stands for."""
    seen: dict[str, str] = {}
    for symbol, origin in symbols:
        if symbol in seen:
            raise ArgumentError(f"{seen[symbol]} and {origin} would both be {symbol} in C; rename one")
        seen[symbol] = origin


def comment(text: str) -> str:
    """Escapes text for a C comment. It can neither end a comment, nor start one, nor form a trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text.encode("unicode_escape").decode())


def element_type(dtype: DType) -> str:
    stored = dtypes.storage_type(dtype)
    return {dtypes.F32: "float", dtypes.F64: "double"}.get(stored, f"{stored}_t")


def formula(size: Size, names: Mapping[str, str], *, for_people: bool = False) -> str:
    """Writes a size as a C expression.

    In code it calls the C file's own functions, since C's division rounds toward zero.
    """

    def call(function: str, a: Size, b: Size) -> str:
        left, right = (formula(each, names, for_people=for_people) for each in (a, b))
        if function == "floordiv" and for_people:
            return "({} / {})".format(*(f"({text})" if " " in text else text for text in (left, right)))
        return f"{function if for_people else f'size_{function}'}({left}, {right})"

    products = []
    for atoms, factor in sorted(symbolic.terms(size), key=lambda term: (term[1] < 0, not term[0])):
        factors = [names[atom.text] if atom.function is None else call(atom.function, *atom.args) for atom in atoms]
        products.append(" * ".join([str(factor)] * (factor != 1 or not atoms) + factors))
    return " + ".join(products).replace("+ -1 * ", "- ").replace("+ -", "- ")


def requirement(zero: Size, names: Mapping[str, str]) -> str:
    """A sentence for a size that must be 0."""
    bound = next((x for atom in symbolic.atoms(zero) for x in atom.args if symbolic.maximum(x, 0) == zero), None)
    terms = symbolic.terms(zero if bound is None else bound)
    left, right = (symbolic.polynomial((atoms, sign * k) for atoms, k in terms if sign * k > 0) for sign in (1, -1))
    relations = ("equal", "equal") if bound is None else ("be at most", "be at least")
    subject, other = (right, left) if isinstance(left, int) else (left, right)
    said = (formula(size, names, for_people=True) or "0" for size in (subject, other))
    return "{} must {relation} {}.".format(*said, relation=relations[isinstance(left, int)])

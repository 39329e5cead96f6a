"""Text to a syntax tree, with errors that point at the text."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import lark

from neuralpde.errors import InputError, Source
from neuralpde.language.habits import explain_habit

MAX_LENGTH = 20_000
MAX_NESTING = 60
NAME = r"[^\W\d_]\w*"
KEYWORDS = frozenset({"and", "or", "not", "on"})

_GRAMMAR = rf"""
?start: placed
?placed: either | either _ON either [_WHERE either] -> on | either _WHERE either -> where
?either: both (_OR both)*
?both: negation (_AND negation)*
?negation: compare | _NOT negation -> negate
?compare: sum (RELATION sum)*
?sum: product (SIGN product)*
?product: unary (TIMES unary)*
?unary: power | SIGN unary -> sign
?power: item | item _POWER unary
?item: atom | item "[" either "]" -> index | item "[" [sum] ":" [sum] [":" sum] "]" -> slice
?atom: NUMBER -> number | NAME -> name | NAME "(" placed ("," placed)* ")" -> call
     | "(" either ")" -> group | "[" either ("," either)* "]" -> vector
_ON.2: /on\b/
_WHERE.2: /where\b/
_OR.2: /or\b/
_AND.2: /and\b/
_NOT.2: /not\b/
_POWER.2: /\^|\*\*/
RELATION: /[<>=!]=|[<>=]/
SIGN: /[-+]/
TIMES: /[*\/@]/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
NAME: /{NAME}'*/
%ignore " "
"""
_SUPERSCRIPT = "[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+"
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_PASTED = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("×·⋅∗", "*")
    | dict.fromkeys("′’‘´", "'")
    | {"″": "''", "”": "''", "‴": "'''", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!=", "\u200b": ""}
)
_HINTS = {
    "\\": "LaTeX is not read. Write nu for \\nu, and a/b for \\frac{a}{b}.",
    "{": "Group with round brackets, and write u_xx for u_{xx}.",
    "|": "Write abs(x) for |x|, and join tests with 'or'.",
    "&": "Join tests with 'and'.",
    "'": "A prime goes straight after an unknown's name: y'(0). For anything else write diff(f, x).",
    '"': "Write a second derivative with two single primes: y''.",
    ",": "Write decimals with a point, and one equation on each line.",
    "_": "A subscript goes straight after an unknown's name: u_x(0, x). For anything else write diff(f, x).",
    "!": "Write gamma(n + 1) for a factorial.",
    "√": "Write sqrt(x).",
    "∂": "Write u_x, or diff(f, x).",
    "∇": "Write grad(u), div(v) or laplace(u).",
}


@dataclass(frozen=True)
class Node:
    """A piece of syntax, which starts at `column` of its text.

    | kind | words | parts |
    |---|---|---|
    | number, name | its text; a name keeps its primes | |
    | call | the name | the arguments |
    | sum, product, compare | the operators | the operands |
    | sign | + or - | the operand |
    | power, index | | base and exponent, or index |
    | slice | | vector, first, last, step; the last three may be None |
    | group, vector, either, both, negate | | the operands |
    | on | | expression, place, test or None |
    | where | | expression, test |
    """

    kind: str
    words: tuple[str, ...]
    parts: tuple[Any, ...]
    column: int
    depth: int


def tidy(text: str) -> str:
    """Return the text on one line, with characters pasted from typeset formulas in their plain form."""
    text = unicodedata.normalize("NFC", text).translate(_PASTED)
    # The space keeps x²3 from becoming x^23.
    text = re.sub(f"({_SUPERSCRIPT})(?=[0-9.eE])", r"\1 ", text)
    text = re.sub(_SUPERSCRIPT, lambda raised: "^" + raised[0].translate(_RAISED), text)
    text = re.sub(r"π(?=\w)", "π ", re.sub(r"(?<=\w)π", " π", text)).replace("π", "pi")
    return " ".join(text.split())


def as_text(written: Any) -> str:
    """Return a formula that a file gives as a number, as text or as a YAML list of those."""
    return f"[{', '.join(map(as_text, written))}]" if isinstance(written, list) else str(written)


def parse(text: str, source: Source | None = None) -> Node:
    """Return the tree of an expression, equation or condition. Its columns count in `tidy(text)`."""
    source = source or Source("expression")
    if len(text) > MAX_LENGTH:
        cause = f"this expression has more than {MAX_LENGTH} characters"
        raise InputError(cause, "Name its pieces under 'define'.", replace(source, text=""))
    text = tidy(text)
    try:
        tree: Any = _parser().parse(text)
    except lark.UnexpectedInput as error:
        ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        column = len(text) if ended else error.pos_in_stream or 0
        raise InputError(*_explain(text, column), replace(source, text=text, column=column)) from None
    except InputError as error:
        raise InputError(error.cause, error.fix, replace(source, text="")) from None
    return tree


class _Builder(lark.Transformer):
    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        if data.startswith("_"):
            return lark.Tree(data, children)
        words = [child for child in children if isinstance(child, lark.Token)]
        parts = [child for child in children if not isinstance(child, lark.Token)]
        depth = 1 + max((part.depth for part in parts if part), default=0)
        if depth > MAX_NESTING:
            raise InputError(f"this expression is nested more than {MAX_NESTING} deep", "Write it more simply.")
        first = children[0]
        column = first.start_pos if isinstance(first, lark.Token) else first.column
        return Node(str(data), tuple(map(str, words)), tuple(parts), column or 0, depth)


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


def _explain(text: str, column: int) -> tuple[str, str]:
    """Return the likely cause of a syntax error at a column, and its fix."""
    before, found = text[:column].rstrip(), text[column : column + 1]
    if not text:
        return "this expression is empty", "Write one, or remove the entry."
    if not found and text.count("(") + text.count("[") > text.count(")") + text.count("]"):
        return "a bracket is never closed", "Close it."
    if not found:
        return "the expression stops early", "Finish it."
    if habit := explain_habit(text, column):
        return habit
    if re.search(r"[\w)\]'.]$", before) and (found.isalnum() or found == "("):
        return "an operator is missing here", "Write every product with *: 2*pi*x. A place follows 'on'."
    return f"{found!r} cannot stand here", _HINTS.get(found, "Look for a stray operator or bracket.")

"""Equations as MathML, which browsers typeset with no script or font to fetch. All text is escaped."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from markupsafe import Markup

from neuralpde.errors import InputError
from neuralpde.language.syntax import Node, as_text, parse
from neuralpde.problem.model import Config

_GROUPS = {
    "Minimize": "minimize",
    "Equations": "equations",
    "Conditions": "conditions",
    "With": "define",
    "Outputs": "outputs",
    "Exact solution": "exact",
}
_SIGNS = {"-": "−", "*": "⋅", "@": "⋅", "<=": "≤", ">=": "≥", "!=": "≠"}
_FENCES = {"abs": "||", "norm": "‖‖"}
_OPERATORS = {"laplace": "∇²", "grad": "∇", "div": "∇⋅", "curl": "∇×", "dn": "∂ₙ", "sum": "∑", "prod": "∏"}
_GREEK = {
    name: letter
    for letter in map(chr, [*range(0x391, 0x3A2), *range(0x3A3, 0x3AA), *range(0x3B1, 0x3CA)])
    for word in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
    for name in [word.title() if letter.isupper() else word]
}


def typeset_problem(config: Config) -> dict[str, list[Markup]]:
    """Return the formulas of a problem as its file gives them, under their headings."""
    pde = config.document["pde"]
    return {heading: [typeset(line) for line in _lines(pde[key])] for heading, key in _GROUPS.items() if pde.get(key)}


def typeset(text: str) -> Markup:
    try:
        return _tag("math", _math(parse(text)))
    except InputError:
        return _tag("code", text)


def _lines(entries: Any) -> list[str]:
    if isinstance(entries, Mapping):
        return [f"{name} = {as_text(value)}" for name, value in entries.items()]
    return [str(entry) for entry in entries] if isinstance(entries, list) else [str(entries)]


def _tag(name: str, *content: str) -> Markup:
    return Markup("<{0}>{1}</{0}>").format(name, Markup().join(content))


def _word(text: str) -> Markup:
    return _tag("mtext", f"\u2002{text}\u2002")


def _fenced(fences: str, parts: Iterable[Node]) -> Markup:
    opening, closing = (Markup('<mo stretchy="false" lspace="0" rspace="0">{}</mo>').format(each) for each in fences)
    return _tag("mrow", opening, _tag("mo", ",").join(map(_math, parts)), closing)


def _bare(node: Node) -> Markup:
    """Typeset a node whose place, such as an exponent, groups it without brackets."""
    return _math(node.parts[0] if node.kind == "group" else node)


def _name(text: str) -> Markup:
    stem = text.rstrip("'")
    base, subscript = stem.split("_") if stem.count("_") == 1 else (stem, "")
    name = _tag("mi", _GREEK.get(base, base))
    if subscript:
        letters = [_GREEK[subscript]] if subscript in _GREEK else subscript
        name = _tag("msub", name, _tag("mrow", *(_tag("mi", letter) for letter in letters)))
    return _tag("mrow", name, _tag("mtext", "′" * (len(text) - len(stem))))


def _number(text: str) -> Markup:
    digits, _, power = text.lower().partition("e")
    if not power:
        return _tag("mn", text)
    scale = _tag("msup", _tag("mn", "10"), _tag("mn", re.sub(r"^\+?(-?)0*(?=\d)", r"\1", power).replace("-", "−")))
    return _tag("mrow", _tag("mn", digits), _tag("mo", "×"), scale)


def _product(node: Node) -> Markup:
    line = [_math(node.parts[0])]
    for index, (operator, factor) in enumerate(zip(node.words, node.parts[1:], strict=True)):
        if operator == "/":
            line = [_tag("mfrac", _tag("mrow", *line) if index else _bare(node.parts[0]), _bare(factor))]
        else:
            line += [_tag("mo", _SIGNS[operator]), _math(factor)]
    return _tag("mrow", *line)


def _call(name: str, arguments: tuple[Node, ...]) -> Markup:
    first, rest = _math(arguments[0]), [_math(each) for each in arguments[1:]]
    operand = first if arguments[0].kind == "name" else _fenced("()", arguments[:1])
    match name, rest:
        case "sqrt", []:
            return _tag("msqrt", first)
        case _, [] if name in _FENCES:
            return _fenced(_FENCES[name], arguments)
        case _, [] if name in _OPERATORS:
            return _tag("mrow", _tag("mtext", _OPERATORS[name]), operand)
        case "diff", [variable]:
            return _tag("mrow", _tag("msub", _tag("mi", "∂"), variable), operand)
        case "caputo", [variable, order]:
            return _tag("mrow", _tag("msubsup", _tag("mi", "D"), variable, order), operand)
        case "integral", [variable, lower, upper]:
            return _tag(
                "mrow", _tag("msubsup", _tag("mo", "∫"), lower, upper), operand, _tag("mtext", "\u2009d"), variable
            )
        case "integral", [] if arguments[0].kind == "on":
            body, *place = arguments[0].parts
            under = _word("where").join(_math(each) for each in place if each)
            return _tag("mrow", _tag("msub", _tag("mo", "∫"), _tag("mrow", under)), _fenced("()", [body]))
    return _tag("mrow", _name(name), _fenced("()", arguments))


def _math(node: Node) -> Markup:
    words, parts = node.words, node.parts
    match node.kind:
        case "number":
            return _number(words[0])
        case "name":
            return _tag("mi", "∞") if words[0] == "inf" else _name(words[0])
        case "call":
            return _call(words[0], parts)
        case "product":
            return _product(node)
        case "sum" | "compare":
            rest = (
                _tag("mo", _SIGNS.get(word, word)) + _math(part) for word, part in zip(words, parts[1:], strict=True)
            )
            return _tag("mrow", _math(parts[0]), *rest)
        case "sign":
            return _tag("mrow", _tag("mo", _SIGNS.get(words[0], words[0])), _math(parts[0]))
        case "power" | "index":
            return _tag("msup" if node.kind == "power" else "msub", _math(parts[0]), _bare(parts[1]))
        case "slice":
            limits = parts[1:] if parts[3] else parts[1:3]
            return _tag(
                "msub",
                _math(parts[0]),
                _tag("mrow", _tag("mo", ":").join(_math(each) if each else "" for each in limits)),
            )
        case "group" | "vector":
            return _fenced("()" if node.kind == "group" else "[]", parts)
        case "negate":
            return _tag("mrow", _word("not"), _math(parts[0]))
    links = {"on": ["on", "where"], "where": ["where"], "either": ["or"] * len(parts), "both": ["and"] * len(parts)}
    rest = (_word(link) + _math(part) for link, part in zip(links[node.kind], parts[1:], strict=False) if part)
    return _tag("mrow", _math(parts[0]), *rest)

"""A YAML file as plain data that remembers its lines."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import yaml

from neuralpde.errors import InputError, Source

MAX_BYTES = 1_000_000
MAX_NESTING = 12
MAX_VALUES = 100_000

Key = tuple[str | int, ...]
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_PATHS = (("data",), ("reference",), ("tables",))
_QUOTE = 'Put an expression in double quotes if it starts with [ or holds ": ". Indent with spaces, and line keys up.'
# Web pages indent with no-break spaces, which YAML takes for letters.
_NO_BREAK_SPACING = re.compile(r"(?<![^\n\r:,-])[ \u00a0]+")
_ACCIDENTS = (
    (r" *\t\s*[^\s#]", "this line is indented with a tab, which YAML forbids", "Indent it with spaces."),
    (r"\s*(```|~~~)", "this line is a code fence of Markdown", "Delete it, and the one that goes with it."),
)


@dataclass
class Document:
    """Plain data, and where each entry of it came from."""

    data: dict[str, Any]
    file: str
    sources: dict[Key, Source] = field(default_factory=dict)

    def source(self, *key: str | int) -> Source:
        """Return the source of an entry, or of the nearest one that holds it."""
        while key and key not in self.sources:
            key = key[:-1]
        return self.sources.get(key, Source(self.file))


def read_document(text: str, file: str) -> Document:
    reader = _Reader(_NO_BREAK_SPACING.sub(lambda match: " " * len(match[0]), text), file)
    data = reader.read(())
    if not isinstance(data, dict):
        raise InputError(
            "this is not a problem file", "It needs a 'pde:' block. 'neuralpde init' writes one.", Source(file)
        )
    return Document(data, file, reader.sources)


def read_value(text: str, file: str, key: Key) -> Any:
    """Return a piece of YAML, read as it would be under a key of a file."""
    return _Reader(text, file, numbered=False).read(key)


def plain_copy(data: Any, file: str) -> Any:
    """Return a copy of nested data in JSON's types, within the limits of a file."""
    count = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        _check_limits(count, depth, Source(file))
        if isinstance(value, Mapping):
            return {str(name): copy(entry, depth + 1) for name, entry in value.items()}
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, (list, tuple)):
            return [copy(entry, depth + 1) for entry in value]
        is_plain = value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        return value if is_plain else str(value)

    return copy(data, 0)


def _check_limits(count: int, depth: int, source: Source) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"entries are nested more than {MAX_NESTING} deep", "Check the brackets and indents.", source)
    if count > MAX_VALUES:
        cause = f"there are more than {MAX_VALUES} values, counting each use of an alias"
        raise InputError(cause, "Put long lists of numbers in a CSV file.", source)


class _Reader:
    """Builds data from PyYAML's events, so that limits apply at once and `1e-3`, `010` and `on` mean what they say."""

    def __init__(self, text: str, file: str, numbered: bool = True) -> None:
        self.text, self.file, self.numbered = text, file, numbered
        self.sources: dict[Key, Source] = {}
        self.anchors: dict[str, list[Any]] = {}
        self.count = 0
        self.merging = 0

    def read(self, key: Key) -> Any:
        try:
            events: Iterator[Any] = filter(_is_content, yaml.parse(self.text, yaml.CSafeLoader))
            first = next(events, None)
            events = self._with_aliases_written_out(first, events)
            value = None if first is None else self._value(next(events), events, key, False)
            if extra := next(events, None):
                raise InputError("a second YAML document starts here", "Keep one problem in a file.", self._at(extra))
        except yaml.MarkedYAMLError as error:
            mark: Any = error.problem_mark
            line = [*self.text.splitlines(), ""][mark.line : mark.line + 1] or [""]
            source = Source(self.file, mark.line + 1 if self.numbered else None, line[0][:200], min(mark.column, 200))
            raise self._pasted() or InputError(f"this is not valid YAML: {error.problem}", _QUOTE, source) from None
        except (yaml.YAMLError, UnicodeError):
            raise InputError(
                "this holds characters that are not text", "Save it as UTF-8.", Source(self.file)
            ) from None
        return value

    def _pasted(self) -> InputError | None:
        """Return the fault of the first line that shows a common accident of typing or pasting."""
        for number, line in enumerate(self.text.splitlines(), 1):
            for pattern, cause, fix in _ACCIDENTS:
                if self.numbered and re.match(pattern, line):
                    return InputError(cause, fix, Source(self.file, number))
        return None

    def _at(self, event: Any) -> Source:
        return Source(self.file, event.start_mark.line + 1 if self.numbered else None)

    def _with_aliases_written_out(self, first: Any, rest: Iterator[Any]) -> Iterator[Any]:
        seen: list[Any] = []
        opened: list[tuple[str | None, int]] = []
        while first is not None:
            if isinstance(first, yaml.AliasEvent):
                if first.anchor not in self.anchors:
                    raise InputError(f"the alias *{first.anchor} has no anchor before it", _QUOTE, self._at(first))
                events = self.anchors[first.anchor]
            else:
                events = [first]
                opened += [] if isinstance(first, yaml.CollectionEndEvent) else [(first.anchor, len(seen))]
            seen += events
            if isinstance(first, (yaml.ScalarEvent, yaml.CollectionEndEvent)):
                anchor, start = opened.pop()
                if anchor:
                    self.anchors[anchor] = seen[start:]
            yield from events
            first = next(rest, None)

    def _value(self, event: Any, events: Iterator[Any], key: Key, in_flow: bool) -> Any:
        source = self.sources.setdefault(key, self._at(event)) if key else Source(self.file)
        self.count += 1
        _check_limits(self.count, len(key), source)
        if event.tag is not None:
            raise InputError(f"the YAML tag {event.tag} is not read", "Remove it.", source)
        if isinstance(event, yaml.ScalarEvent):
            return _scalar(event, key, in_flow, source)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(events, key, bool(event.flow_style))
        items: list[Any] = []
        while not isinstance(item := next(events), yaml.CollectionEndEvent):
            items.append(self._value(item, events, (*key, len(items)), bool(event.flow_style)))
        return items

    def _mapping(self, events: Iterator[Any], key: Key, in_flow: bool) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        merged: list[tuple[dict[str, Any], dict[Key, Source]]] = []
        while not isinstance(entry := next(events), yaml.CollectionEndEvent):
            if isinstance(entry, yaml.ScalarEvent) and entry.value == "<<" and not entry.style:
                merged += self._merged(next(events), events, key)
            else:
                name = self._name(entry, key, entries)
                entries[name] = self._value(next(events), events, (*key, name), in_flow)
        # A mapping's own keys win, then those that were merged first.
        inherited: dict[str, Any] = {}
        for block, sources in merged:
            new = block.keys() - entries.keys() - inherited.keys()
            inherited |= {name: value for name, value in block.items() if name not in inherited}
            self.sources |= {at: source for at, source in sources.items() if at != key and at[len(key)] in new}
        return inherited | entries

    def _merged(self, event: Any, events: Iterator[Any], key: Key) -> list[tuple[dict[str, Any], dict[Key, Source]]]:
        """Return the mapping, or each of the list of mappings, that follows `<<:`, with its sources."""
        is_list = isinstance(event, yaml.SequenceStartEvent)
        starts = takewhile(lambda each: not isinstance(each, yaml.CollectionEndEvent), events) if is_list else [event]
        blocks, own = [], self.sources
        self.merging += 1
        for start in starts:
            _check_limits(self.count, self.merging, self._at(start))
            if not isinstance(start, yaml.MappingStartEvent):
                raise InputError("'<<' merges blocks of keys only", "Write it like <<: *name.", self._at(start))
            self.sources = {}
            blocks.append((self._value(start, events, key, False), self.sources))
        self.sources, self.merging = own, self.merging - 1
        return blocks

    def _name(self, event: Any, key: Key, taken: Mapping[str, Any]) -> str:
        if not isinstance(event, yaml.ScalarEvent):
            raise InputError("a key must be plain text", _QUOTE, self._at(event))
        name = unicodedata.normalize("NFC", event.value)
        _refuse_split(name, self._at(event))
        if name in taken:
            cause = f"'{name}' is given twice, here and at {self.sources[*key, name]}"
            raise InputError(cause, "Keep one, or merge them.", self._at(event))
        self.sources[*key, name] = self._at(event)
        return name


def _is_content(event: Any) -> bool:
    return isinstance(event, (yaml.NodeEvent, yaml.CollectionEndEvent))


def _scalar(event: Any, key: Key, in_flow: bool, source: Source) -> Any:
    text, is_formula = event.value, key[:1] == ("pde",)
    if is_formula and event.style == "'" and "'" in text:
        raise InputError("within single quotes, YAML reads two primes as one", "Use double quotes, or none.", source)
    if is_formula and event.style == '"' and re.search(r"[\x00-\x1f\x85\u2028\u2029]", text):
        cause = "within double quotes, YAML reads a backslash and the next letter as a control character"
        raise InputError(cause, "Write nu for \\nu, and / in a path.", source)
    if is_formula and key[1:2] not in _PATHS and key[3:4] != ("mesh",):
        # Some systems save an accent apart from its letter.
        text = unicodedata.normalize("NFC", text)
    if event.style or (key == ("name",) and text):
        return text
    if in_flow:
        _refuse_split(text, source)
    if _NUMBER.fullmatch(text) and len(text) < 100 and math.isfinite(float(text)):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return _WORDS.get(text.lower(), text)


def _refuse_split(text: str, source: Source) -> None:
    if text.count("(") > text.count(")"):
        cause = f"a bracket is left open in '{text[:80]}': within [ ] or {{ }}, YAML splits text at every comma"
        raise InputError(cause, "Put the entry in double quotes, or on a line of its own.", source)

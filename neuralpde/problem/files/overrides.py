"""Changes to a problem file that are given as KEY=VALUE, as by `--set`."""

import re
from typing import Any

from neuralpde.errors import InputError, Source
from neuralpde.problem.files.document import MAX_NESTING, Document, Key, read_value


def override(document: Document, setting: str) -> None:
    """Apply an override. A misspelt constant would change nothing, so a new one must be in use."""
    before = str(document.data.get("pde"))
    key = _apply(document, setting)
    if key[:2] == ("pde", "define") and len(key) == 3:
        name = str(key[2]).partition("(")[0]
        if not re.search(rf"\b{re.escape(name)}\b", before):
            cause = f"the problem has no '{name}'"
            raise InputError(cause, "Check its spelling. Set what uses a new name first.", document.source(*key))


def _apply(document: Document, setting: str) -> Key:
    """Apply KEY=VALUE, where KEY is dotted and VALUE is YAML. Return the key."""
    source = Source(f"--set {setting[:200]}")
    dotted, equals, text = setting.partition("=")
    names = dotted.strip().split(".")
    if not equals or not all(names) or len(names) > MAX_NESTING:
        raise InputError("this is not KEY=VALUE", "Write it like optimizer.steps=100.", source)
    holder: Any = document.data
    key: Key = ()
    for name in names:
        if key:
            if holder[key[-1]] is None:
                holder[key[-1]], document.sources[key] = {}, source
            if key == ("optimizer",) and name.isdecimal() and isinstance(holder["optimizer"], dict):
                holder["optimizer"] = [holder["optimizer"]]
            holder = holder[key[-1]]
        if isinstance(holder, list) and len(holder) == 1 and isinstance(holder[0], dict) and not name.isdecimal():
            holder, key = holder[0], (*key, 0)
        key = (*key, _make_room(holder, name, key, source))
    holder[key[-1]] = read_value(text, source.file, key)
    document.sources = {old: each for old, each in document.sources.items() if old[: len(key)] != key} | {key: source}
    return key


def _make_room(holder: Any, name: str, key: Key, source: Source) -> str | int:
    """Return the index of `name` in a mapping or a list, where it may be new."""
    dotted = ".".join(map(str, key))
    if isinstance(holder, dict):
        holder.setdefault(name, None)
        return name
    if not isinstance(holder, list):
        raise InputError(f"'{dotted}' is a single value, with no '{name}' in it", f"Set {dotted} whole.", source)
    if name not in map(str, range(len(holder) + 1)):
        fix = f"Say which, counting from 0: {dotted}.0{'' if name.isdecimal() else '.' + name}."
        raise InputError(f"'{dotted}' is a list of {len(holder)}", fix, source)
    holder += [None] * (int(name) == len(holder))
    return int(name)

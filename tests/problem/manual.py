"""The worked examples of the manual: a section with one YAML block, its CSV files, and results in comments."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def sections(*pages):
    texts = [(DOCS / f"{page}.md").read_text(encoding="utf-8") for page in pages]
    return dict(section.split("\n", 1) for text in texts for section in text.split("\n## ")[1:])


def stated_results(section):
    return {name: float(value) for name, value in re.findall(r"(\w+): .*# ([\d.]+)$", section, re.MULTILINE)}


def write_example(section, folder):
    """Write a section's files, and return the path of its problem."""
    (text,) = re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)
    tables = re.findall(r"`(\w+\.csv)`:\s+```csv\n(.*?)```", section, re.DOTALL)
    for name, content in [("problem.yaml", text), *tables]:
        (folder / name).write_text(content, encoding="utf-8")
    return folder / "problem.yaml"

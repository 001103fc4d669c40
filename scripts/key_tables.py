"""Write the manual's tables of job keys from the fields that define them.

    scripts/with-env python scripts/key_tables.py [PAGE ...]

A page asks for a table with the two lines below, and this script fills in what lies between them. After the name of
the class, `own` leaves out the keys that it inherits, and a list of keys picks those.

    <!-- keys: SpectrumTable -->
    <!-- end of keys -->
"""

import json
import re
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin

from mpiscar import Job
from mpiscar.settings import Table

DOCS = Path(__file__).parent.parent / "docs"
MARKED = re.compile(r"^(<!-- keys: (\w+)(.*?) -->\n).*?^(<!-- end of keys -->)", re.DOTALL | re.MULTILINE)


def table_classes(base=Table):
    """By name. Importing `Job` has defined them all."""
    found = {Job.__name__: Job}
    for table in base.__subclasses__():
        if table.__module__.startswith("mpiscar."):
            found |= {table.__name__: table, **table_classes(table)}
    return found


def default_text(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or isinstance(value, Table) or value in ((), {}, ""):
        return ""
    return f"`{value:g}`" if isinstance(value, float) else f"`{json.dumps(value)}`"


def choices(annotation):
    """The words that a key of this type may take."""
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    return [word for part in get_args(annotation) for word in choices(part)]


def meaning_text(field):
    """The description, and then the choices unless it or the default already shows them all."""
    text = field.description.replace("|", r"\|")
    words = choices(field.annotation)
    if all(f'"{word}"' in text + default_text(field) for word in words):
        return text
    return f"{text} The choices are " + ", ".join(f'`"{word}"`' for word in words) + "."


def key_table(table, choice):
    fields = {field.alias or name: (name, field) for name, field in table.model_fields.items()}
    if choice == ["own"]:
        choice = [key for key, (name, _) in fields.items() if name not in table.__base__.model_fields]
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key in choice or fields:
        field = fields[key][1]
        if not field.description:
            raise SystemExit(f"{table.__name__}.{key} needs a Field(description=...).")
        lines.append(f"| `{key}` | {default_text(field)} | {meaning_text(field)} |")
    return "\n".join(lines) + "\n"


def filled(text):
    tables = table_classes()
    return MARKED.sub(lambda found: found[1] + key_table(tables[found[2]], found[3].split()) + found[4], text)


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:] or DOCS.rglob("*.md")):
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")

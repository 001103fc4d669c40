"""The last line of a page, which says what it was drawn from and which files of figures/ go with it."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

_COMMENT = re.compile(rb"<!-- drawn (\{.*\}) -->\s*\Z")


@dataclass(frozen=True)
class Stamp:
    key: str | None = None
    figures: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, page: Path) -> "Stamp":
        """A page with no stamp is out of date, and its figures are those that it links to."""
        try:
            content = page.read_bytes()
        except OSError:
            return cls()
        comment = _COMMENT.search(content, content.rstrip().rfind(b"\n"))
        try:
            fields = json.loads(comment[1]) if comment else {}
            return cls(fields["key"], [str(name) for name in fields["figures"]])
        except (ValueError, KeyError, TypeError):
            return cls(None, re.findall('href="figures/([^"]+)"', content.decode(errors="replace")))

    def comment(self) -> str:
        fields = json.dumps({"key": self.key, "figures": self.figures}).replace(">", r"\u003e")
        return f"\n<!-- drawn {fields} -->\n"

"""What Tenport took and what it left to ttnn, for `install(report=True)`."""

import re
from dataclasses import dataclass


@dataclass
class _Row:
    outcome: str
    calls: int = 0
    seconds: float = 0.0


class Report:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], _Row] = {}

    def add(self, name: str, reason: str | None, seconds: float) -> None:
        """Reasons that differ only in their numbers share a row."""
        outcome = "Tenport" if reason is None else f"ttnn, because {reason}"
        row = self._rows.setdefault((name, re.sub(r"\d+", "", outcome)), _Row(outcome))
        row.calls, row.seconds = row.calls + 1, row.seconds + seconds

    def __str__(self) -> str:
        rows = sorted(self._rows.items(), key=lambda item: item[0])
        lines = [f"{name:34}{row.calls:7}{row.seconds * 1e3:11.1f}  {row.outcome}" for (name, _), row in rows]
        return "\n".join([f"{'ttnn call':34}{'calls':>7}{'ms in all':>11}  done by", *lines])

"""A report as one HTML page.

The styles, the scripts and the report as JSON are put into `report.html`, whose Content-Security-Policy allows those
and nothing else. The scripts draw the page from the JSON.

`/` goes to the filter. The arrows, Home, End, Page Up and Page Down choose a cell, and Enter and Escape go to its
details and back.
"""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from importlib.resources import files
from string import Template
from typing import Any

from toolcast._check.findings import SEVERITIES, VERDICTS, Finding, as_dict
from toolcast._check.verdicts import ToolRow

_SCRIPTS = ("elements.js", "comparing.js", "detail.js", "filtering.js", "matrix.js", "navigation.js")


def render(
    source: str | None,
    providers: list[str],
    summary: dict[str, int],
    findings: list[Finding],
    rows: list[ToolRow],
    refusing: set[str],
) -> str:
    style = _read("report.css")
    script = "\n".join(map(_read, _SCRIPTS))
    data = {
        "source": source,
        "providers": providers,
        "refusing": sorted(refusing),
        "summary": summary,
        "findings": [as_dict(f) for f in findings if f.tool is None or f.rule == "unreadable-tool"],
        "tools": [_tool(row, providers) for row in rows],
    }
    return Template(_read("report.html")).substitute(
        style=style,
        style_hash=_digest(style),
        script=script,
        script_hash=_digest(script),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),  # So that nothing can end its element.
    )


def _tool(row: ToolRow, providers: list[str]) -> dict[str, Any]:
    """One row of the matrix. Its details are compressed, and the page unpacks only the chosen tool's."""
    cells = {id(cell): cell for cell in row.cells}
    positions = {key: position for position, key in enumerate(cells)}
    declarations = {json.dumps(row.written): 0}
    casts = [
        {
            "sent": declarations.setdefault(json.dumps(cell.sent), len(declarations)),
            "notes": [[note.pointer, note.action, note.reason] for note in cell.cast.notes],
        }
        for cell in cells.values()
    ]
    general = [finding for finding in row.findings if not finding.providers]
    detail = {
        "place": f"{row.file}:{row.line}" if row.line else row.file,
        "declarations": list(declarations),
        "casts": casts,
        "columns": [positions[id(cell)] for cell in row.cells],
        "findings": list(map(as_dict, row.findings)),
    }
    return {
        "name": row.name,
        "about": row.written["description"][:200],
        "rules": " ".join(dict.fromkeys(finding.rule for finding in row.findings)),
        "tokens": row.size.tokens,
        "general": len(general),
        "generalLevel": _level(general),
        "levels": [_level([f for f in row.findings if name in f.providers]) for name in providers],
        "verdicts": [VERDICTS.index(cell.verdict) for cell in row.cells],
        "costs": [cell.size.tokens for cell in row.cells],
        "packed": base64.b64encode(zlib.compress(json.dumps(detail).encode())).decode(),
    }


def _level(findings: list[Finding]) -> int:
    """The worst severity, from 0 for no finding to 3 for an error."""
    return max((len(SEVERITIES) - SEVERITIES.index(finding.severity) for finding in findings), default=0)


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()

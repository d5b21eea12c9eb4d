"""The outcome of a check."""

from __future__ import annotations

from collections import Counter
from typing import Any

from toolcast._check.findings import SEVERITIES, VERDICTS, Finding, Severity, as_dict
from toolcast._check.verdicts import ToolRow
from toolcast._errors import DefinitionError
from toolcast._public import public


@public()
class Report:
    """What `check_tools` found: its `findings`, and the verdicts and sizes in `to_dict()`.

    With a baseline, `findings` are the new ones, `known` the others, and `stale` its entries that were not found.
    """

    def __init__(
        self,
        findings: list[Finding],
        source: str | None,
        providers: list[str],
        rows: list[ToolRow],
        refusing: set[str],
        known: list[Finding],
        stale: list[dict[str, Any]],
    ) -> None:
        self.findings = findings
        self.known = known
        self.stale = stale
        self._source = source
        self._providers = providers
        self._rows = rows
        self._refusing = refusing  # The providers that refuse the tools together, even if that finding is ignored.

    def fails(self, on: Severity = "error") -> bool:
        """Whether a finding is at least this severe, so that `toolcast check --fail-on` would exit with 1."""
        if on not in SEVERITIES:
            raise DefinitionError(f"{on!r} is not a severity; give one of {', '.join(SEVERITIES)}")
        return any(SEVERITIES.index(finding.severity) <= SEVERITIES.index(on) for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """What `toolcast check --json` prints.

        source      What was checked.
        summary     The counts `tools`, `tokens`, `error`, `warning` and `advice`.
        providers   By name, the counts `accepted`, `lossy` and `refused`, and `tokens` as cast.
        tools       For each, `name`, `file`, `line`, `bytes` and `tokens` as written, and under `providers` its
                    `verdict` and its `tokens` as cast.
        findings    For each, the fields of a `Finding`.
        baseline    The number of `known` findings, and the `stale` entries.
        """
        return {
            "source": self._source,
            "summary": self._summary(),
            "providers": self._totals(),
            "tools": [
                {
                    "name": row.name,
                    "file": row.file,
                    "line": row.line,
                    **row.size._asdict(),
                    "providers": {
                        name: {"verdict": cell.verdict, "tokens": cell.size.tokens}
                        for name, cell in zip(self._providers, row.cells, strict=True)
                    },
                }
                for row in self._rows
            ],
            "findings": list(map(as_dict, self.findings)),
            "baseline": {"known": len(self.known), "stale": self.stale},
        }

    def to_html(self) -> str:
        """One page that needs no other file and no network."""
        from toolcast._check.page import render

        summary = self._summary() | {"known": len(self.known)}
        return render(self._source, self._providers, summary, self.findings, self._rows, self._refusing)

    def _summary(self) -> dict[str, int]:
        counts = Counter(finding.severity for finding in self.findings)
        tokens = sum(row.size.tokens for row in self._rows)
        return {"tools": len(self._rows), "tokens": tokens, **{severity: counts[severity] for severity in SEVERITIES}}

    def _totals(self) -> dict[str, dict[str, int]]:
        totals: dict[str, dict[str, int]] = {}
        for column, name in enumerate(self._providers):
            counts = Counter(row.cells[column].verdict for row in self._rows)
            tokens = sum(row.cells[column].size.tokens for row in self._rows)
            totals[name] = {verdict: counts[verdict] for verdict in VERDICTS}
            totals[name]["tokens"] = tokens
        return totals

    def __repr__(self) -> str:
        return f"<Report: {', '.join(f'{what} {count}' for what, count in self._summary().items())}>"

"""A report for the terminal: every finding where there are few, and their kinds where there are many."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from toolcast._check.findings import RULES, Finding, counted
from toolcast._check.report import Report
from toolcast._cli.terminal import coloured, one_line

_COLOURS = {"error": "red", "warning": "yellow", "advice": "cyan"}
_MOST_LISTED = 40
_MOST_KINDS = 6
_MOST_SIZES = 10
_INDENT = " " * 10


def describe(report: Report, in_full: bool) -> Iterator[str]:
    abridged = not in_full and len(report.findings) > _MOST_LISTED
    yield from _by_rule(report) if abridged else _by_tool(report)
    yield from _sizes(report, in_full)
    yield from _providers(report)
    yield summary(report)
    if abridged:
        yield "--all lists every finding, and --html FILE writes a page to browse them in."


def summary(report: Report) -> str:
    counts = report._summary()
    found = f"{counted(counts['error'], 'error')}, {counted(counts['warning'], 'warning')}, {counts['advice']:,} advice"
    checked = f"{counted(counts['tools'], 'tool')} on {counted(len(report._providers), 'provider')}"
    return f"{checked}: {found if report.findings else 'no findings'}"


def _by_tool(report: Report) -> Iterator[str]:
    for (tool, place), findings in groupby(report.findings, lambda finding: (finding.tool, _place(finding))):
        yield one_line(f"{tool or 'the source'}  {place}".rstrip())
        for finding in findings:
            pointer = "" if finding.pointer is None else f"#{one_line(finding.pointer)}: "
            yield f"  {_label(finding)} {pointer}{one_line(finding.message, 1000)}  [{finding.rule}]"
            if finding.providers:
                yield f"{_INDENT} {_consequences(finding, report)}"
        yield ""


def _by_rule(report: Report) -> Iterator[str]:
    by_rule = defaultdict(list)
    for finding in report.findings:
        by_rule[finding.rule].append(finding)
    for rule in filter(by_rule.__contains__, RULES):
        findings = by_rule[rule]
        yield f"{_label(findings[0])} {len(findings):,} x {rule}: {RULES[rule].summary}"
        kinds = defaultdict(list)
        for finding in findings:
            # What is not a provider's rule names its own particulars, and so is all of one kind.
            by_message = finding.providers and (rule != "strict-budget" or not finding.tool)
            kinds[(finding.message, finding.providers) if by_message else None].append(finding)
        commonest = sorted(kinds.items(), key=lambda kind: -len(kind[1]))
        for kind, same in commonest[:_MOST_KINDS]:
            if kind:
                yield f"  {len(same):>6,}  {one_line(same[0].message)}"
                yield f"{_INDENT}{_consequences(same[0], report, with_cast=len({one.cast for one in same}) == 1)}"
                if same[0].tool:
                    yield f"{_INDENT}first in {_example(same[0])}"
            else:
                yield from (f"{_INDENT}{_example(one)}: {one_line(one.message, 160)}" for one in same[:3])
        if rest := commonest[_MOST_KINDS:]:
            yield f"  {sum(len(same) for _, same in rest):>6,}  more, of {counted(len(rest), 'other kind')}"
        yield ""


def _consequences(finding: Finding, report: Report, *, with_cast: bool = True) -> str:
    others = [name for name in report._providers if name not in finding.providers]
    where = ", ".join(finding.providers)
    if len(others) < len(finding.providers) - 2:
        where = f"all but {', '.join(others)}" if others else "all providers"
    return one_line(f"on {where}" + (f"; the cast: {finding.cast}" if finding.cast and with_cast else ""))


def _label(finding: Finding) -> str:
    return coloured(f"{finding.severity:8}", _COLOURS[finding.severity])


def _place(finding: Finding) -> str:
    return f"{finding.file}:{finding.line}" if finding.line else finding.file or ""


def _example(finding: Finding) -> str:
    pointer = f" at #{one_line(finding.pointer, 100)}" if finding.pointer else ""
    return one_line(finding.tool or "an entry", 80) + (f" (line {finding.line})" if finding.line else "") + pointer


def _sizes(report: Report, in_full: bool) -> Iterator[str]:
    rows = sorted(report._rows, key=lambda row: -row.size.bytes)
    shown, rest = (rows, []) if in_full else (rows[:_MOST_SIZES], rows[_MOST_SIZES:])
    table: list[tuple[str, Sequence[int]]] = [(one_line(row.name), row.size) for row in shown]
    if rest:
        totals = [sum(column) for column in zip(*(row.size for row in rest), strict=True)]
        table.append((f"and {counted(len(rest), 'smaller tool')}", totals))
    yield from _table("tool, as written", ("bytes", "~tokens"), table)


def _providers(report: Report) -> Iterator[str]:
    alike = defaultdict(list)
    for name, totals in report._totals().items():
        alike[tuple(totals.values())].append(name)
    table = [(one_line(", ".join(names)), totals) for totals, names in alike.items()]
    yield from _table("provider", ("accepted", "lossy", "refused", "~tokens"), table)


def _table(title: str, headings: Sequence[str], rows: Sequence[tuple[str, Sequence[int]]]) -> Iterator[str]:
    """The names come last, so that a long one pushes nothing out of line."""
    yield "".join(f"{heading:>10}" for heading in headings) + f"  {title}"
    for name, values in rows:
        yield "".join(f"{value:>10,}" for value in values) + f"  {name}"
    yield ""

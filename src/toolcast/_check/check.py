"""`check_tools`: every rule, on every tool, for every provider."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from toolcast._check.advice import Similarities, advise
from toolcast._check.baseline import Baseline
from toolcast._check.findings import RULES, SEVERITIES, Fault, Finding, read_ignored
from toolcast._check.locations import FileLine, Locator, without_secrets
from toolcast._check.report import Report
from toolcast._check.snapshots import operation_of
from toolcast._check.targets import read_targets
from toolcast._check.verdicts import NOT_STRICT, ToolJudge, ToolRow, over_budget, size_of
from toolcast._errors import DefinitionError
from toolcast._schema.casting.descriptions import joined
from toolcast._schema.casting.dialects import DIALECTS
from toolcast._tools.entries import BuiltIn
from toolcast._tools.from_dict import Outcome, only_tools, read_each
from toolcast._tools.strictness import strict_cost
from toolcast._tools.tool import Tool
from toolcast._tools.toolset import Item, Toolset


def check_tools(
    tools: str | os.PathLike[str] | Item | Iterable[Item],
    *,
    providers: Iterable[str] | None = None,
    strict: bool = False,
    ignore: Iterable[str] = (),
    baseline: str | os.PathLike[str] | None = None,
    update: bool = False,
) -> Report:
    """Find where tools, as they are written, break or lose something, and what they cost.

    `tools` is a source, as the command takes it, or whatever a `Toolset` takes. `providers` are all by default, and
    `strict` adds their strict modes. `ignore` holds "rule" or "rule:tool". Findings that are in the file
    `baseline` are left out, and `update` first puts them all there. Raises `DefinitionError` if no tool can be read.
    Otherwise an unreadable entry or a repeated name is a finding, and the check goes on.
    """
    check = Check(providers, strict, ignore, baseline, update)
    if isinstance(tools, str | os.PathLike):
        from toolcast._loading.open_sources import read_source

        return check.run(read_source(os.fspath(tools)), os.fspath(tools))
    return check.run(_outcomes_of(tools), None)


def _outcomes_of(given: Any) -> Iterator[Outcome]:
    """The tool or error of each item that was given in Python."""
    single = isinstance(given, Mapping) or not isinstance(given, Iterable)
    for position, item in enumerate([given] if single else given):
        if isinstance(item, Mapping):
            yield from read_each(item, f"item {position}", in_python=True)
        elif isinstance(item, list | tuple):
            yield from _outcomes_of(item)
        else:
            try:
                yield from Toolset([item])
            except DefinitionError as error:
                cause = str(error).removeprefix("item 0")
                yield DefinitionError(f"item {position}{'' if cause.startswith(' ') else ': '}{cause}")


def _as_served(tool: Tool[..., Any]) -> Tool[..., Any]:
    """An OpenAPI operation is never sent as its document spells it, so its tool is judged as an MCP host gets it."""
    if operation_of(tool) is None:
        return tool
    cast = tool.parameters.cast(DIALECTS["mcp"])
    description = joined([tool.description, cast.description])
    if (tool.alias, description, cast.wire_schema) == (None, tool.description, tool.parameters.written):
        return tool
    return Tool.imported(tool.name, description, cast.wire_schema, source=tool.source)


class Check:
    """One check. It is made before the source is opened, so that a wrong option is reported at once."""

    def __init__(
        self,
        providers: Iterable[str] | None,
        strict: bool,
        ignore: Iterable[str],
        baseline: str | os.PathLike[str] | None,
        update: bool,
    ) -> None:
        if update and baseline is None:
            raise DefinitionError("there is no baseline to update; name its file with --baseline, or baseline=")
        self._baseline = None if baseline is None else Baseline(Path(os.path.expanduser(baseline)), update)
        self._known: list[Finding] = []
        self._targets = read_targets(providers, strict)
        self._is_ignored = read_ignored(ignore)
        self._first_places: dict[str, str] = {}
        self._similarities = Similarities()
        self._strict_cost: Counter[str] = Counter()

    def run(self, outcomes: Iterable[Outcome], source: str | None) -> Report:
        locator, label = Locator(source), source and without_secrets(source)
        rows: list[ToolRow] = []
        findings: list[Finding] = []
        others: list[BuiltIn | DefinitionError] = []
        for outcome in outcomes:
            if isinstance(outcome, Tool):
                rows.append(self._row(outcome, locator))
                findings += rows[-1].findings
                continue
            others.append(outcome)
            if isinstance(outcome, DefinitionError):
                named = re.search(r"\btool '([^']+)'", str(outcome))
                name = named and named[1]
                fault = Fault("unreadable-tool", None, str(outcome))
                findings += self._findings({fault: []}, name, locator.locate(str(outcome), name))
        if not rows:
            only_tools(others)
            raise DefinitionError(f"{label or 'what was given'} has no tools to check")
        together = self._faults_of_all(len(rows))
        refusing = {name for names in together.values() for name in names}
        findings += self._findings(together, None, (locator.file, None))
        providers = [target.name for target in self._targets]
        stale = self._baseline.finish(providers) if self._baseline else []
        return Report(findings, label, providers, rows, refusing, self._known, stale)

    def _row(self, tool: Tool[..., Any], locator: Locator) -> ToolRow:
        name, tool = tool.alias or tool.name, _as_served(tool)
        judge = ToolJudge(tool)
        file, line = place = locator.locate(tool.source, name)
        cells = [judge.cell(target) for target in self._targets]
        faults: defaultdict[Fault, list[str]] = defaultdict(list)
        if name in self._first_places:
            message = f"the tool at {self._first_places[name]} has this name too; rename one, or give them prefixes"
            faults[Fault("duplicate-name", None, message)] = []
        else:
            self._first_places[name] = f"{file}:{line}" if line else tool.source
            if similar := self._similarities.add(name, tool):
                faults[similar] = []
        for target, cell in zip(self._targets, cells, strict=True):
            for fault in cell.faults:
                faults[fault].append(target.name)
        faults.update((fault, []) for fault in advise(tool))
        if any(target.strictness for target in self._targets):
            self._strict_cost.update(strict_cost(tool.parameters.schema.root))
        written: dict[str, Any] = {"name": name, "description": tool.description}
        if tool.parameters.written is not None:
            written["parameters"] = tool.parameters.written
        return ToolRow(name, file, line, written, size_of(written), cells, self._findings(faults, name, place))

    def _faults_of_all(self, count: int) -> dict[Fault, list[str]]:
        """The faults of all the tools together, each with the targets that it applies to."""
        faults = defaultdict(list)
        for name, provider, _, strictness in self._targets:
            if provider.most_tools is not None and count > provider.most_tools:
                message = (
                    f"there are {count:,} tools, and one request may have {provider.most_tools}; "
                    "offer fewer, or use Toolset.searchable()"
                )
                faults[Fault("too-many-tools", None, message)].append(name)
            for excess in over_budget(self._strict_cost, strictness) if strictness and count > 1 else ():
                faults[Fault("strict-budget", None, f"together there are {excess}", NOT_STRICT)].append(name)
        return faults

    def _findings(self, faults: Mapping[Fault, list[str]], tool: str | None, place: FileLine) -> list[Finding]:
        kept = []
        for fault, providers in faults.items():
            finding = Finding(
                rule=fault.rule,
                severity=RULES[fault.rule].severity,
                message=fault.message,
                tool=tool,
                pointer=fault.pointer,
                providers=tuple(providers),
                cast=fault.cast,
                file=place[0],
                line=place[1],
            )
            if self._is_ignored(finding):
                continue
            if self._baseline and self._baseline.accepts(tool, fault, providers):
                self._known.append(finding)
            else:
                kept.append(finding)
        return sorted(kept, key=lambda finding: SEVERITIES.index(finding.severity))

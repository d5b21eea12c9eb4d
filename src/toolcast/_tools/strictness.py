"""Choose which tools go in a provider's strict mode, within its budgets for one request."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from toolcast._errors import DefinitionError
from toolcast._schema.casting.piece import UNCHANGED
from toolcast._schema.keywords import Node, everything

if TYPE_CHECKING:
    from toolcast._providers.provider import Provider, Strictness
    from toolcast._schema.casting.cast import SchemaCast
    from toolcast._tools.tool import Tool

Strict = bool | Literal["auto"]


def strict_casts(tools: Sequence[Tool[..., Any]], provider: Provider, strict: Strict) -> dict[str, SchemaCast]:
    """By name, the strict cast of each tool that is to have one."""
    mode = provider.strictness
    if mode is None or strict is False or (strict == "auto" and not mode.automatic):
        return {}
    budgets = _budgets(mode)
    spent: Counter[str] = Counter()
    chosen = {}
    for tool in tools:
        cast = tool._declaration._parameters.cast(mode.dialect)
        cost = _cost(cast._wire) if budgets else Counter()
        exceeded = [what for what, most in budgets.items() if spent[what] + cost[what] > most]
        lacks_required = mode.needs_required and not cast._wire.get("required")
        if strict is True and (exceeded or lacks_required):
            cause = "it has no required parameter, which each strict tool needs"
            if exceeded:
                what = exceeded[0]
                cause = f"it makes {spent[what] + cost[what]} {what}, and one request may have {budgets[what]}"
            raise DefinitionError(
                f'tool {tool.name!r} cannot be strict on {provider.name}: {cause}; use strict="auto" or fewer tools'
            )
        reshaped = tool._never_strict and cast._conversion is not UNCHANGED
        if strict is True or (cast._lossless and not reshaped and not exceeded and not lacks_required):
            chosen[tool.name] = cast
            spent += cost
    return {} if mode.whole_request and len(chosen) < len(tools) else chosen


def _budgets(mode: Strictness) -> dict[str, int]:
    budgets = {
        "strict tools": mode.most_tools,
        "optional parameters": mode.most_optional,
        "parameters with union types": mode.most_unions,
        "fields": mode.most_properties,
    }
    return {what: most for what, most in budgets.items() if most is not None}


def _cost(schema: Node) -> Counter[str]:
    cost = Counter({"strict tools": 1})
    for node in everything(schema):
        listed = node.get("properties", {})
        cost["fields"] += len(listed)
        cost["optional parameters"] += len(listed.keys() - node.get("required", ()))
        cost["parameters with union types"] += "anyOf" in node or isinstance(node.get("type"), list)
    return cost

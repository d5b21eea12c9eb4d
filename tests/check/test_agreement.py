"""The verdicts beside those of real providers, and beside rules that were written apart from the product."""

import runpy
from collections import Counter

import pytest
from schema.schemas import generated
from support.shared import rows, shared

from toolcast import check_tools
from toolcast._providers.registry import split_spec
from toolcast._schema.keywords import ANNOTATIONS, CONSTRAINTS

_PROVIDERS = {"openai-chat": "openai-chat", "cerebras": "openai-chat"}
_SOUND = {"name": "sound", "description": "Keeps a source from being empty."}


def is_refused(record):
    provider = _PROVIDERS.get(record["target"], record["target"].partition("-")[0])
    declarations = [record["declaration"], _SOUND]
    if "Too many strict tools" in (record["error"] or ""):
        declarations = [record["declaration"] | {"name": f"tool{n}"} for n in range(record["tools_in_request"])]
    model = f":{record['model']}" if record["model"] else ""
    has_mode = split_spec(provider + model)[0].strictness
    target = provider + "-strict" * bool(record["strict"] and has_mode) + model
    findings = check_tools(declarations, providers=[target]).findings
    return any(finding.severity == "error" and finding.tool != "sound" for finding in findings)


def test_every_recorded_verdict_is_matched():
    records = [record for record in rows("recordings/verdicts.jsonl") if record["error_scope"] != "unrelated"]
    assert Counter(record["status"] for record in records).keys() == {200, 400}
    wrong = [record for record in records if is_refused(record) != (record["status"] == 400)]
    assert [(record["target"], record["declaration"]) for record in wrong] == []


@pytest.mark.conformance
@pytest.mark.parametrize("corpus", ["mcp", "bfcl"])
def test_independent_rules_find_the_same_tools_at_fault(corpus):
    violations = runpy.run_path(str(shared("conformance/rules.py")))["violations"]
    schemas = [row["parameters"] for row in rows(f"corpus/{corpus}.jsonl")[::5]]
    targets = ["openai", "openai-strict", "anthropic", "anthropic-strict", "gemini", "gemini-openapi", "xai", "ollama"]
    report = check_tools(
        [{"name": f"t{n}", "parameters": schema} for n, schema in enumerate(schemas)], providers=targets
    )
    at_fault = {(f.tool, name) for f in report.findings if f.rule.startswith("schema-") for name in f.providers}
    missed, added = [], []
    for number, schema in enumerate(schemas):
        for target in targets:
            broken = violations(schema, target)
            if (f"t{number}", target) in at_fault:
                added += [] if broken else [(number, target)]
            else:
                missed += [(target, rule) for rule in broken if not (target == "ollama" and _is_harmless(rule, schema))]
    assert missed == []
    assert len(added) <= len(schemas) // 500, added  # Those rules know nothing of an empty enum.


def _is_harmless(rule, schema):
    """Those rules count all that Ollama drops, and the check only what would have told a model something."""
    keyword = rule.removeprefix("keyword ").removesuffix(" is dropped")
    for node in (nodes := [schema]):
        nodes += [*node.get("properties", {}).values(), *node.get("anyOf", ())]
    said = [node[keyword] for node in nodes if keyword in node]
    if keyword in ("default", "additionalProperties"):
        return all(held is (None if keyword == "default" else False) for held in said)
    return not said or keyword == "title" or keyword not in CONSTRAINTS | ANNOTATIONS


def test_any_schema_is_judged_and_what_strict_mode_accepts_needs_no_cast():
    tools = [{"name": f"t{seed}", "parameters": generated(seed)} for seed in range(150)]
    report = check_tools(tools, providers=["openai-strict", "anthropic", "gemini-openapi", "mistral"])
    assert "unreadable-tool" not in {finding.rule for finding in report.findings}
    for row in report._rows:
        strict = row.cells[0]
        assert (
            strict.verdict == "refused"
            or strict.sent["parameters"]["properties"] == row.written["parameters"]["properties"]
        )

"""Write the manual's reference parts from the code: `python docs/generate.py`.

A page marks each such part with `<!-- generated: NAME -->` and `<!-- end -->`. The rest of the page is left alone.
"""

import re
import textwrap
from collections import defaultdict
from pathlib import Path

import click

from toolcast._cli import app
from toolcast._providers.registry import providers
from toolcast._schema.casting.dialects import DIALECTS
from toolcast._schema.keywords import BOUNDS, COUNTS
from toolcast._tools.strictness import budgets_of

GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
CONSTRAINTS = sorted(BOUNDS | COUNTS | {"pattern", "uniqueItems"})
FILE_TYPES = {"pdf": "PDF", "msword": "Word", "ms-excel": "Excel", "presentationml": "PowerPoint"}
FILE_TYPES |= {"audio/": "audio", "video/": "video"}


def table(headings, rows):
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:], ""])


def code(*names):
    return ", ".join(f"`{name}`" for name in names)


def amounts(most):
    return [f"{count:,} {what}" for what, count in most.items() if count is not None]


def constraints(dialect):
    kept = [keyword for keyword in CONSTRAINTS if dialect.allows(keyword)]
    lost = [keyword for keyword in CONSTRAINTS if keyword not in kept]
    if not (kept and lost):
        return "all" if kept else "none"
    return code(*kept) if len(kept) <= len(lost) else f"all but {code(*lost)}"


def dialect_row(dialect):
    limits = {
        "levels": dialect.most_levels,
        "properties": dialect.most_properties,
        "enum values": dialect.most_enum_values,
        "characters": dialect.most_characters,
        "as a count": dialect.most_count,
        "as `minItems`": dialect.most_min_items,
    }
    rules = {
        "every property required": dialect.all_required,
        "every value typed": dialect.needs_type,
        "no union at the root": not dialect.root_combinators,
        f"enums of {dialect.enums}": dialect.enums in ("scalars", "strings"),
        f"names match `{dialect.property_name}`": dialect.property_name,
        "only some patterns": dialect.pattern_bars,
        "any keyword below `items`": dialect.keeps_items_whole,
        f"at most {', '.join(amounts(limits))}": amounts(limits),
    }
    recursion = {"any": "yes", "ending": "recursive only if it can end", "none": "not recursive"}[dialect.recursion]
    return [
        code(dialect.name),
        "yes" if dialect.has_maps else "no",
        "no" if dialect.references == "none" else recursion,
        {"type": "yes", "nullable": "as `nullable`", "none": "no"}[dialect.null],
        constraints(dialect),
        "; ".join(rule for rule, holds in rules.items() if holds),
    ]


def provider_table(headings, cells_of):
    """Providers that agree in every cell share a row."""
    rows = defaultdict(list)
    for name, provider in sorted(providers().items()):
        if not provider.transport:  # The embedded model has a page of its own.
            rows[cells_of(provider)].append(name)
    return table(["Provider", *headings], ([code(*names), *cells] for cells, names in rows.items()))


def connection(provider):
    address = filter(None, [provider.base_url_variable, provider.base_url])
    return code(*provider.key_variables), code(*address)


def tool_support(provider):
    mode, rules = provider.strictness, {}
    if mode:
        rules = {
            code(mode.dialect.name): True,
            "only with `strict=True`": not mode.automatic,
            "all tools or none": mode.whole_request,
            "each tool needs a required parameter": mode.needs_required,
            f"at most {', '.join(amounts(budgets_of(mode)))}": budgets_of(mode),
        }
    strict = "; ".join(rule for rule, holds in rules.items() if holds)
    return code(provider.dialect.name), str(provider.most_tools or ""), strict


def media(provider):
    images, documents = provider.image_limits, provider.document_limits
    kinds = ", ".join(name for part, name in FILE_TYPES.items() if any(part in kind for kind in documents.types))
    return (
        f"{images.most_images:,}",
        f"{images.most_bytes / 1e6:g}",
        f"{images.most_bytes_in_all / 1e6:g}",
        ", ".join(name for name, each in {"images": images, "documents": documents}.items() if each.url_schemes),
        kinds and f"{kinds} ({documents.most_bytes / 1e6:g} MB)",
    )


def help_block(records, usage=""):
    formatter = click.HelpFormatter(width=118)
    formatter.write(usage)
    with formatter.indentation():
        formatter.write_dl(records, col_max=34)
    return f"```text\n{formatter.getvalue()}```\n"


def commands():
    """Each command's help. An option that several commands share stands once, after them all."""
    contexts = {name: click.Context(command, show_default=True) for name, command in sorted(app.commands.items())}
    takers = defaultdict(list)
    for name, context in contexts.items():
        for option in context.command.params:
            if isinstance(option, click.Option):
                takers[option.get_help_record(context)].append(name)
    records = defaultdict(list)
    for record, names in takers.items():
        records[tuple(names)].append(record)
    parts = []
    for name, context in contexts.items():
        usage = " ".join(["toolcast", name, *context.command.collect_usage_pieces(context)[1:]])
        summary = textwrap.fill(" ".join(context.command.help.split()), 120, break_on_hyphens=False)
        parts += [f"### {name}\n", f"{summary}\n", help_block(records.pop((name,), []), f"{usage}\n")]
    parts.append("### Shared options\n")
    for names, shared in records.items():
        parts += [f"For {code(*names[:-1])} and {code(names[-1])}:\n", help_block(shared)]
    return "\n".join(parts)


PARTS = {
    "commands": commands,
    "connections": lambda: provider_table(["Key variable", "Address: variable, then default"], connection),
    "tools": lambda: provider_table(["Dialect", "Most tools", "Strict mode"], tool_support),
    "media": lambda: provider_table(["Most images", "MB each", "MB in all", "By URL", "Documents"], media),
    "dialects": lambda: table(
        ["Dialect", "Maps", "`$ref`", "`null`", "Bounds, sizes and patterns", "Other rules"],
        map(dialect_row, DIALECTS.values()),
    ),
}

if __name__ == "__main__":
    for page in sorted(Path(__file__).parent.glob("*.md")):
        old = page.read_text(encoding="utf-8")
        new = GENERATED.sub(lambda found: found[1] + PARTS[found[2]]() + found[3], old)
        if new != old:
            page.write_text(new, encoding="utf-8")
            print(f"wrote {page.name}")

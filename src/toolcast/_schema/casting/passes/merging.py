"""Several object or array alternatives as one, for a root, or where the wire could not tell them apart."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from toolcast._schema.casting.passes.arrays import places_in
from toolcast._schema.casting.shapes import Place, Shape
from toolcast._schema.keywords import Node
from toolcast._schema.schema import member_schemas
from toolcast._schema.values import compact, identity

if TYPE_CHECKING:
    from toolcast._schema.casting.builder import Builder


def merge(builder: Builder, shapes: list[Shape], *, is_root: bool = False) -> Shape:
    """A shape that admits all that they do. Which members go together is told."""
    node = _objects(builder, shapes, is_root) if shapes[0].kind == "object" else _arrays(builder, shapes)
    hints = {id(hint): hint for shape in shapes for hint in shape.hints}
    return Shape(shapes[0].kind, (node,), tuple(hints.values()), forms=tuple(shapes))


def _objects(builder: Builder, shapes: list[Shape], is_root: bool) -> Node:
    layouts = [builder.layout(shape, is_root=is_root) for shape in shapes]
    properties = {}
    members = [name for layout in layouts for name in layout.members]
    listed = [name for shape in shapes for names in shape.values("properties") for name in names]
    offered = set(members)
    naming = defaultdict(set)
    for index, (shape, layout) in enumerate(zip(shapes, layouts, strict=True)):
        for name in chain(layout.members, *shape.values("properties")):
            naming[name].add(index)
    with_others = [index for index, layout in enumerate(layouts) if layout.others]
    silent = [index for index, layout in enumerate(layouts) if not (layout.others or layout.closed)]
    for name in dict.fromkeys(name for name in (*listed, *members) if name in offered):
        variants = []
        # The shapes that say nothing of a name all say the same, so the first speaks for them.
        first_silent = islice((index for index in silent if index not in naming[name]), 1)
        for index in sorted({*naming[name], *with_others, *first_silent}):
            shape, layout = shapes[index], layouts[index]
            musts = tuple(child for node in shape.nodes for child in member_schemas(node, name))
            if name in layout.members or layout.others or not (builder.exact or layout.closed):
                variants.append(Place(musts))
        properties[name] = builder.any_of(variants).musts[0]
    node: Node = {"type": "object", "properties": properties}
    node["required"] = [name for name in properties if all(name in layout.required for layout in layouts)]
    if others := [layout.others for layout in layouts if layout.others]:
        node["additionalProperties"] = builder.any_of(others).musts[0]
    elif all(layout.closed for layout in layouts):
        node["additionalProperties"] = False
    return node


def _arrays(builder: Builder, shapes: list[Shape]) -> Node:
    items = builder.any_of([place for shape in shapes for place in places_in(builder, shape)])
    return {"type": "array", "items": items.musts[0]}


def tell_forms(builder: Builder, merged: Shape) -> list[str]:
    """What the merged shape lost: each form's members, limits and description."""
    teller = builder.teller
    teller.loses_constraints = True
    teller.note(merged.forms[0].nodes, "alternatives merged into one", "the dialect cannot keep them apart here")
    forms = []
    for form in merged.forms:
        described = [node["description"] for node in form.said if node.get("description")]
        described += teller.constraints(form, {})
        told = ("patternProperties", "prefixItems")
        described += [teller.tell(node, keyword) for node in form.nodes for keyword in told if node.get(keyword)]
        outline = _outline(builder, form) if form.kind == "object" else "a list"
        forms.append(f"{outline} ({'; '.join(described)})" if described else outline)
    forms = list(dict.fromkeys(forms))
    return [f"One of these forms: {' or '.join(forms)}"] if forms != ["a list"] else []


def _outline(builder: Builder, shape: Shape) -> str:
    layout = builder.layout(shape)
    fixed = {name: next(iter(choices.values())) for name, choices in builder.tags(shape).items() if len(choices) == 1}
    members = (
        layout.wire_name(name)
        + (f"={compact(fixed[name])}" if name in fixed else "" if name in layout.required else "?")
        for name in layout.members
    )
    return f"{{{', '.join(members)}}}"


def tags(builder: Builder, shape: Shape) -> dict[str, dict[Any, Any]]:
    """The required members that take only listed values, with those values by their identity."""
    layout = builder.layout(shape)
    found = {}
    for name, place in layout.members.items():
        if name not in layout.required:
            continue
        choices = builder.shapes.of(place).shapes
        if not builder.shapes.wide(place):  # Those are worked out once for all their uses.
            builder.spend(len(choices))
        if choices and all(choice.members for choice in choices):
            found[name] = {identity(member): member for choice in choices for member in choice.members or ()}
    return found

"""Turn the author's schema into typed nodes, with no reference or combinator left but the union."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

from toolcast._schema.casting.context import Context
from toolcast._schema.casting.layout import Layouts, has_fixed_length, item_positions
from toolcast._schema.casting.nodes import (
    AnyNode,
    ArrayNode,
    Form,
    Member,
    NeverNode,
    ObjectNode,
    Option,
    RefNode,
    RootNode,
    ScalarNode,
    TypedNode,
    UnionNode,
    VerbatimNode,
)
from toolcast._schema.casting.shapes import (
    Alternatives,
    Position,
    Shape,
    Shapes,
    distinct,
    plain_shape,
    with_enums_joined,
)
from toolcast._schema.casting.source import Source, Sources, made_up
from toolcast._schema.keywords import CONSTRAINTS, descendants
from toolcast._schema.values import compact, identity

MOST_COMPARED = 200
"""Up to this many alternatives are compared in pairs."""
_MOST_HINTED = 64


class Normalizer:
    """A simple schema becomes a tree at once. In any other, each object and array is a `RefNode`, built on demand.

    A handler may be unable to tell an absent member from its default, but a rule such as `uniqueItems` or `oneOf` can.
    Each method's `counted` says that there is such a rule above.
    """

    def __init__(self, sources: Sources, layouts: Layouts, shapes: Shapes, context: Context) -> None:
        self._sources = sources
        self._layouts = layouts
        self._shapes = shapes
        self._context = context
        self._dialect = context.dialect
        self._is_direct = sources.is_simple and context.depth_limit is None

    def root(self) -> TypedNode:
        plain = plain_shape(self._sources.root)
        if plain and plain.kind == "object":
            node = self._object(plain, counted=False, is_root=True)
            node.annotated_by = plain.sources
            return node
        position = Position((self._sources.root,))
        found = Alternatives([plain], plain.sources) if plain else self._shapes.of(position)
        objects = [shape for shape in found.shapes if shape.kind in ("object", None)]
        # An old draft ignores a `type` beside `$ref`, but it still says that the arguments are an object.
        written = self._sources.schema.written
        says_object = isinstance(written, dict) and written.get("type") == "object"
        if not objects or (len(objects) < len(found.shapes) and not says_object):
            return RootNode(self._node(position, counted=False))
        shapes = [form for shape in objects for form in _as_objects(shape)]
        shape = shapes[0] if len(shapes) == 1 else self._layouts.merged(shapes, is_root=True)
        node = self._object(shape, counted=False, is_root=True)
        node.annotated_by = found.annotated_by + shape.annotated_by
        if found.exclusive and len(shapes) > 1:
            node.sentences = ("Must fit exactly one of the forms",)
        return node

    def _node(self, position: Position, counted: bool, but_null: bool = False) -> TypedNode:
        musts, hints = position.musts, position.hints
        only = musts[0] if len(musts) == 1 else None
        if type(only) is not Source:
            return self._alternatives(position, self._shapes.of(position), counted, but_null)
        if only.fits and not (hints and CONSTRAINTS.isdisjoint(only)) and not but_null:
            return VerbatimNode(only)
        if not hints and (shape := plain_shape(only)):
            return self._shape(shape, counted, (only,))
        if not self._is_direct and (wide := self._shapes.wide(position)):
            # A single object or array gets a definition of its own.
            is_container = len(wide.shapes) == 1 and wide.shapes[0].is_container
            name = None if is_container else next(n["$ref"] for n in descendants(only.written) if "$ref" in n)
            build = partial(self._alternatives, position, wide, counted, but_null)
            use = RefNode((wide, counted, but_null), name, build)
            use.annotated_by = (only,)
            return use
        return self._alternatives(position, self._shapes.of(position), counted, but_null)

    def _alternatives(self, position: Position, found: Alternatives, counted: bool, but_null: bool) -> TypedNode:
        self._context.spend(len(found.shapes))
        if but_null:
            of_null = tuple(source for shape in found.shapes if shape.kind == "null" for source in shape.annotated_by)
            shapes = [shape for shape in found.shapes if shape.kind != "null"]
            found = Alternatives(shapes, found.annotated_by + of_null, found.exclusive)
        if len(found.shapes) == 1 and found.shapes[0].kind:
            return self._shape(found.shapes[0], counted, found.annotated_by)
        unconstrained = [shape for shape in found.shapes if not shape.kind]
        sentences = tuple(sentence for shape in unconstrained for sentence in self._context.constraints(shape, {}))
        shapes = [shape for shape in found.shapes if shape.kind] or self._hinted(unconstrained)
        annotated_by = (*found.annotated_by, *(source for shape in unconstrained for source in shape.annotated_by))
        node: TypedNode = AnyNode() if unconstrained else NeverNode()
        if shapes:
            overlaps = self._note_union(position, found, annotated_by)
            sentences += ("Must fit exactly one of the alternatives",) * overlaps
            counted = self._counts(counted, overlaps or any(shape.rules for shape in unconstrained))
            node = self._union(with_enums_joined(shapes), counted, admits_more=bool(unconstrained))
        node.sources, node.annotated_by, node.sentences = position.musts, annotated_by, sentences
        return node

    def _union(self, shapes: list[Shape], counted: bool, *, admits_more: bool) -> UnionNode:
        options = [
            Option(self._shape(shape, counted), "number" if shape.kind == "integer" else shape.kind, shape.sources)
            for shape in shapes
        ]
        node = UnionNode(options, admits_more=admits_more)
        for kind in ("object", "array"):
            group = tuple(shape for shape in shapes if shape.kind == kind and shape.is_container)
            if len(group) > 1:
                node.mergers[kind] = Option(self._merger(group, counted), kind)
        return node

    def _merger(self, group: Sequence[Shape], counted: bool) -> RefNode:
        """What describes all the shapes goes with this use. What describes only some is told with their forms."""
        common = set(group[0].annotated_by).intersection(*(shape.annotated_by for shape in group))
        forms = tuple(replace(s, annotated_by=tuple(a for a in s.annotated_by if a not in common)) for s in group)
        shape = Shape(group[0].kind, forms=forms)
        described = tuple(source for form in forms for source in form.annotated_by if "description" in source)

        def build() -> TypedNode:
            return self._container(replace(self._layouts.merged(forms), forms=forms), counted, ())

        use = RefNode((shape.key, described, counted), None, build)
        use.shape, use.sources = shape, group[0].sources
        use.annotated_by = [source for source in group[0].annotated_by if source in common]
        return use

    def _note_union(self, position: Position, found: Alternatives, annotated_by: Sequence[Source]) -> bool:
        """Also tells whether a `oneOf` is loosened by being sent as `anyOf`."""
        if self._dialect.null == "nullable" and "null" in found.kinds:
            self._context.note(annotated_by, "null sent as nullable: true", "there is no null type")
        if not found.exclusive:
            return False
        choosers = [s for s in (*position.musts, *annotated_by) if isinstance(s, Source) and "oneOf" in s]
        self._context.note([*choosers, *annotated_by], "oneOf sent as anyOf", "it is rebuilt here")
        overlaps = self._may_overlap(found.shapes)
        self._context.loses_constraints |= overlaps
        return overlaps

    def _shape(self, shape: Shape, counted: bool, annotated_by: tuple[Source, ...] = ()) -> TypedNode:
        annotated_by += shape.annotated_by
        node: TypedNode
        if not shape.is_container:
            node = ScalarNode(shape.kind, shape.values)
        elif self._is_direct:
            return self._container(shape, counted, annotated_by)
        else:  # A definition's annotations stay with it, and are not repeated at each use.
            own = [s for s in shape.sources if s.reference not in (None, "#") and s.get("type") == shape.kind]
            node = RefNode((shape.key, counted), shape.name, partial(self._container, shape, counted, own))
            annotated_by = tuple(source for source in annotated_by if source not in own)
        node.shape, node.sources, node.annotated_by = shape, shape.sources, annotated_by
        return node

    def _container(self, shape: Shape, counted: bool, annotated_by: Sequence[Source]) -> TypedNode:
        node = self._object(shape, counted) if shape.kind == "object" else self._array(shape, counted)
        node.annotated_by = annotated_by
        return node

    def _object(self, shape: Shape, counted: bool, *, is_root: bool = False) -> ObjectNode:
        layout = self._layouts.of(shape, is_root=is_root)
        self._context.spend(len(layout.members))
        counted = self._counts(counted, shape.rules or shape.forms)
        fills_defaults = bool(self._context.defaulted) and not counted and self._fills_defaults(shape)
        members = []
        for name, position in layout.members.items():
            if name in layout.required:
                members.append(Member(name, self._node(position, counted), True, name, position.musts))
            else:
                members.append(self._optional_member(name, position, counted, fills_defaults))
        node = ObjectNode(members, layout.others and self._node(layout.others, counted))
        node.shape, node.sources, node.is_root, node.is_closed = shape, shape.sources, is_root, layout.closed
        node.is_open = not (layout.closed or layout.others or self._context.exact)
        if shape.forms:
            node.forms = [self._form(form) for form in shape.forms]
        if self._dialect.has_maps:
            node.also_required = tuple(sorted(layout.required - layout.members.keys()))
        elif not is_root and not self._is_direct:  # It may be one of several in a union.
            tags = self._tags(shape)
            for member in members:
                member.constants = frozenset(tags.get(member.name, ()))
        if is_root and self._dialect.root_keywords:  # Such a root has no room for its rules.
            for member, (musts, hints) in zip(members, layout.members.values(), strict=True):
                quoted = [compact(hint.written if isinstance(hint, Source) else hint) for hint in hints if musts]
                member.sentences = tuple(f"In some cases: {hint}" for hint in quoted)
        return node

    def _optional_member(self, name: str, position: Position, counted: bool, fills_defaults: bool) -> Member:
        musts = position.musts
        only = musts[0] if len(musts) == 1 else None
        if type(only) is Source and type(kind := only.written.get("type")) is str and kind != "null":
            return Member(name, self._node(position, counted), False, name, musts)
        kinds = self._shared_alternatives(position).kinds
        # Only its own default counts. That of a type which it refers to is not the one that Python fills in.
        is_default = fills_defaults and any(
            isinstance(must, Source) and must.get("default", "") is None for must in position.musts
        )
        if self._dialect.null == "none":
            is_default = is_default and "null" in kinds and len(kinds) > 1
        node = self._node(position, counted, but_null=is_default and self._dialect.null == "none")
        member = Member(name, node, False, name, position.musts)
        member.admits_null = "null" in kinds or None in kinds
        member.null_is_default = is_default and member.admits_null
        return member

    def _array(self, shape: Shape, counted: bool) -> ArrayNode:
        counted = self._counts(
            counted, shape.rules or shape.forms or shape.held("uniqueItems") or shape.held("contains")
        )
        *prefix, rest = positions = item_positions(shape)
        # Where a tuple can be neither sent nor made an object, it is a list of any of its items.
        if prefix and not (
            self._dialect.allows("prefixItems") or (self._dialect.needs_type and has_fixed_length(shape))
        ):
            ends = min(shape.held("maxItems"), default=len(positions))
            prefix, rest = [], self._layouts.either(positions[: max(ends, len(prefix))])
        declares_items = prefix or rest.musts or rest.hints or self._dialect.arrays_need_items
        items = self._node(rest, counted) if declares_items else None
        node = ArrayNode(items, [self._node(position, counted) for position in prefix])
        node.shape, node.sources, node.forms = shape, shape.sources, [Form(form, {}) for form in shape.forms]
        return node

    def _counts(self, counted: bool, has_such_a_rule: object) -> bool:
        return counted or bool(has_such_a_rule and self._context.defaulted)

    def _fills_defaults(self, shape: Shape) -> bool:
        """Whether the object is a function's parameters or a dataclass's fields, and nothing else besides."""
        listing = [source for source in shape.sources if "properties" in source]
        counts_members = shape.held("minProperties") or shape.held("dependentRequired")
        return bool(listing) and not counts_members and all(s.pointer in self._context.defaulted for s in listing)

    def _shared_alternatives(self, position: Position) -> Alternatives:
        return (None if self._is_direct else self._shapes.wide(position)) or self._shapes.of(position)

    def _tags(self, shape: Shape) -> dict[str, dict[Any, Any]]:
        """The required members that take only listed values, with those values by their identity."""
        layout = self._layouts.of(shape)
        tags = {}
        for name, position in layout.members.items():
            if name in layout.required:
                found = self._shared_alternatives(position)
                self._context.spend(0 if self._shapes.wide(position) else len(found.shapes) - 1)
                if found.constants:
                    tags[name] = found.constants
        return tags

    def _form(self, shape: Shape) -> Form:
        layout = self._layouts.of(shape)
        marks = {name: "" if name in layout.required else "?" for name in layout.members}
        fixed = {name: f"={compact(*tag.values())}" for name, tag in self._tags(shape).items() if len(tag) == 1}
        return Form(shape, marks | fixed)

    def _hinted(self, unconstrained: list[Shape]) -> list[Shape]:
        """Where anything goes, but some condition describes the value, that is the form to offer first."""
        offered: dict[Any, Shape] = {}
        for hint in distinct(hint for shape in unconstrained for hint in shape.hints):
            found = self._shapes.of(Position((hint,)))
            for shape in found.shapes:
                if shape.kind and len(offered) < _MOST_HINTED:
                    offered.setdefault(shape.key, replace(shape, annotated_by=found.annotated_by + shape.annotated_by))
        return list(offered.values())

    def _may_overlap(self, shapes: list[Shape]) -> bool:
        """Whether a value could fit two of the shapes."""
        if len(shapes) > MOST_COMPARED:
            return True
        objects = [shape for shape in shapes if shape.kind == "object" and shape.is_container]
        tags = {shape: self._tags(shape) if len(objects) > 1 and shape in objects else {} for shape in shapes}
        for one, other in combinations(shapes, 2):
            kinds = {"number" if shape.kind == "integer" else shape.kind for shape in (one, other)}
            if len(kinds) > 1 and None not in kinds:
                continue
            if one.values and other.values and set(map(identity, one.values)).isdisjoint(map(identity, other.values)):
                continue
            shared = tags[one].keys() & tags[other].keys()
            if not any(tags[one][name].keys().isdisjoint(tags[other][name]) for name in shared):
                return True
        return False


def _as_objects(shape: Shape) -> list[Shape]:
    """At the root, each member of an enum is an object that requires just its own keys, with just those values."""
    if shape.values is None:
        return [shape if shape.kind else replace(shape, kind="object")]
    forms = []
    for value in shape.values:
        properties = {name: made_up({"const": member}) for name, member in value.items()}
        source = made_up({"properties": properties, "required": list(value), "additionalProperties": False})
        forms.append(replace(shape, sources=(*shape.sources, source), values=None))
    return forms

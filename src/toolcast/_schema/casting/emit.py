"""Write rewritten nodes as JSON Schema, and join their inverses into one conversion."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

from toolcast._schema.casting import limits
from toolcast._schema.casting.context import Context, TooBig
from toolcast._schema.casting.conversions import UNCHANGED, Branch, Chain, Choice, Conversion, Deferred, Items, Members
from toolcast._schema.casting.descriptions import PHRASES, joined, says_nothing, unused
from toolcast._schema.casting.dialects import Dialect
from toolcast._schema.casting.nodes import (
    ArrayNode,
    ObjectNode,
    Option,
    RefNode,
    ScalarNode,
    SharedPart,
    TypedNode,
    UnionNode,
    VerbatimNode,
    resolved,
)
from toolcast._schema.casting.shapes import OF_THE_VALUE
from toolcast._schema.casting.source import Part, Source, Sources
from toolcast._schema.keywords import CONSTRAINTS, DEFINITIONS, KIND_OF_KEYWORD, Node, descendants
from toolcast._schema.schema import Schema, wrap_standard
from toolcast._schema.values import clone, compact, identity

_NOT_ANNOTATIONS = CONSTRAINTS | OF_THE_VALUE | {*DEFINITIONS, "description"}
_ABOUT_ANY_KIND = CONSTRAINTS.difference(KIND_OF_KEYWORD)
_TYPE, _TYPE_AND_ENUM = frozenset({"type"}), frozenset({"type", "enum"})
_SEPARATORS = re.compile(r"[\W_]+")
_LONGEST_UNKNOWN = 200
_SHARED_FROM_SIZE = 24


Compiled = tuple[Node, Conversion, int]
"""A schema, its conversion, and about how many nodes it has when written out.

The schema may be used in several places, and so is never changed.
"""


class Emitter:
    def __init__(self, sources: Sources, context: Context) -> None:
        self._schema = sources.schema
        self._context = context
        self._dialect = context.dialect
        self._is_simple = sources.is_simple
        self.container = "definitions" if "definitions" in sources.root else "$defs"
        # Definitions that fit keep their names, since verbatim nodes refer to them.
        self._names = {name for name, part in sources.definitions.items() if isinstance(part, bool) or part.fits}
        self._compiled: dict[SharedPart, Compiled] = {}
        self._definitions: dict[str, Node] = {}
        self._defined_size = 0
        self._wire_validator = _WireValidator(context.dialect)

    def root(self, node: TypedNode) -> tuple[Node, Conversion, str]:
        """The whole schema, its conversion, and the text for which the dialect has no place in it."""
        schema, conversion, _ = self._within_budget(self._emit(node))
        text = ""
        if self._dialect.root_keywords and "description" in schema and "description" not in self._dialect.root_keywords:
            self._context.note((), "its text joins the tool's description", "description is not taken at the root")
            text = schema.pop("description")
        if self._definitions or self._schema.targets:
            schema = clone(schema) if self._schema.targets else dict(schema)
            available = self._schema.root.get(self.container, {}) | self._definitions
            limits.attach_definitions(schema, self.container, available)
            self._wire_validator.definitions = {self.container: available}
        if self._schema.targets:
            limits.explain_references(schema, self._schema.targets)
            text = limits.with_references_explained(text, self._schema.targets, set())
        return schema, conversion, text

    def _emit(self, node: TypedNode) -> Compiled:
        if type(node) is VerbatimNode:
            written, needs_size = node.source.written, not self._is_simple and node.source.children
            return written, UNCHANGED, sum(1 for _ in descendants(written)) if needs_size else 1
        is_root = False
        if type(node) is ObjectNode:
            schema, conversion, size = self._object(node)
            is_root = node.is_root
        elif type(node) is ArrayNode:
            schema, conversion, size = self._array(node)
        elif type(node) is UnionNode:
            schema, conversion, size = self._union(node)
        elif type(node) is RefNode:
            schema, conversion, size = self._use(node)
        else:
            schema, conversion, size = {"type": node.kind} if node.kind else {}, UNCHANGED, 1
            if type(node) is ScalarNode and node.values is not None:
                schema["enum"], size = node.values, 1 + len(node.values) // 8
        if keywords := node.keywords:
            schema = schema | keywords
            if "description" in keywords:
                size += len(keywords["description"]) // 100
        for inverse in node.inverses[::-1]:
            conversion = inverse if conversion is UNCHANGED else Chain(inverse, conversion)
        return self._described((schema, conversion, size), node.annotated_by, node.sentences, is_root)

    def _object(self, node: ObjectNode) -> Compiled:
        properties, conversions, total, converts = {}, {}, 1, False
        required, absent_as_null = [], set()
        for member in node.members:
            name = member.name
            schema, conversion, size = self._emit(member.node)
            if member.required:
                required.append(name)
            if member.null_is_absent:
                absent_as_null.add(name)
                if not (member.null_is_default and _has_null(member.node)):
                    schema = or_null(schema, self._dialect)
            if member.sentences:
                schema, _, size = self._described((schema, conversion, size), (), member.sentences)
            properties[name] = schema
            # The model may use the author's name, which the description of a renamed property gives away.
            conversions[name] = conversions[member.written_name or name] = conversion
            if conversion is not UNCHANGED:
                converts = True
            total += size
        whole: Node = {"type": "object", "properties": properties}
        required += node.also_required
        if required or self._dialect.all_required:
            whole["required"] = required
        others = UNCHANGED
        if node.others:
            schema, others, size = self._emit(node.others)
            whole["additionalProperties"], total = schema or True, total + size
        if not converts and others is UNCHANGED:
            return whole, UNCHANGED, total
        return whole, Members(conversions, others, absent_as_null), total

    def _array(self, node: ArrayNode) -> Compiled:
        whole: Node = {"type": "array"}
        if node.items is None:
            return whole, UNCHANGED, 1
        prefix, total = [], 1
        for schema, conversion, size in map(self._emit, node.prefix):
            whole.setdefault("prefixItems", []).append(schema)
            prefix.append(conversion)
            total += size
        whole["items"], rest, size = self._emit(node.items)
        converts = rest is not UNCHANGED or prefix.count(UNCHANGED) < len(prefix)
        return whole, Items(prefix, rest) if converts else UNCHANGED, total + size

    def _union(self, node: UnionNode) -> Compiled:
        parts = {}
        total, converts, has_null = 1, False, False
        of_null: list[Source] = []
        schemas: list[Node] = []
        for option in node.options:
            schema, conversion, size = parts[option] = self._emit(option.node)
            if option.node.kind == "null":
                of_null += option.node.annotated_by
                has_null = True
            elif schema not in schemas[-20:]:
                schemas.append(schema)
            converts |= conversion is not UNCHANGED
            total += size
        if len(parts) == 1 or not schemas:
            return parts[node.options[0]]
        schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
        conversion = UNCHANGED
        if converts:
            conversion = Choice([self._branch(*pair) for pair in parts.items()], bool(self._context.defaulted))
        return self._described((or_null(schema, self._dialect) if has_null else schema, conversion, total), of_null, ())

    def _branch(self, option: Option, part: Compiled) -> Branch:
        node, (schema, conversion, _) = resolved(option.node), part
        is_labelled = type(node) is ScalarNode and node.inverses
        labels = frozenset(map(identity, schema["enum"])) if is_labelled and "enum" in schema else None
        takes = partial(_fits_all, self._schema, option.musts)
        wire_kind = "number" if node.kind == "integer" else node.kind or option.kind
        admits = self._wire_validator.of(schema)
        return Branch(conversion, option.kind, wire_kind, takes, admits, labels, option.box_key, option.outline)

    def _use(self, use: RefNode) -> Compiled:
        """A `$ref` for a definition that has a name, is recursive, or is large and repeated. Otherwise its body."""
        definition, has_references = use.definition, self._dialect.references != "none"
        assert definition is not None
        name = definition.name and (definition.name.rpartition("/")[2].strip("#") or "Root")
        if compiled := self._compiled.get(definition):
            _, _, size = compiled
            if has_references and size >= _SHARED_FROM_SIZE:
                compiled = self._define(self._new_name("Part"), compiled)
        elif definition.is_recursive:
            name = self._new_name(name or "Part")
            if use.is_builtin:
                body = _builtin_body(definition, name, self.container, self._dialect, bool(self._context.defaulted))
            else:
                body = self._recursive_body(definition, name)
            compiled = self._define(name, body)
        else:
            compiled = self._emit(definition.body)
            if name and has_references:
                compiled = self._define(self._new_name(name), compiled)
        schema, conversion, size = self._compiled[definition] = self._within_budget(compiled)
        return schema, conversion, 1 if use.is_free else size

    def _recursive_body(self, definition: SharedPart, name: str) -> Compiled:
        deferred = Deferred()
        self._compiled[definition] = {"$ref": f"#/{self.container}/{name}"}, deferred, 1
        schema, conversion, size = self._emit(definition.body)
        deferred.target = conversion
        return schema, conversion, size

    def standing_alone(self, definition: SharedPart, name: str) -> Compiled:
        """The body of a recursive part that refers to no other."""
        schema, _, _ = body = self._recursive_body(definition, name)
        self._wire_validator.definitions = {self.container: {name: schema}}
        return body

    def _new_name(self, wanted: str) -> str:
        self._names.add(name := unused(wanted, self._names))
        return name

    def _define(self, name: str, compiled: Compiled) -> Compiled:
        self._definitions[name], conversion, size = compiled
        self._defined_size += size
        return {"$ref": f"#/{self.container}/{name}"}, conversion, 1

    def _within_budget(self, compiled: Compiled) -> Compiled:
        """A simple schema repeats nothing, so its cast is in proportion to it."""
        _, _, size = compiled
        if not self._is_simple and size + self._defined_size > self._context.budget:
            raise TooBig
        return compiled

    def _described(
        self, compiled: Compiled, sources: Sequence[Source], sentences: Sequence[str], is_root: bool = False
    ) -> Compiled:
        """With the annotations of the sources, as keywords where the dialect takes them and otherwise in words."""
        if not sources and not sentences:
            return compiled
        dialect, (schema, conversion, size) = self._dialect, compiled
        is_bare = ("anyOf" in schema and dialect.beside_any_of == "nothing") or (is_root and dialect.root_keywords)
        texts: list[str] = []
        in_words: list[str] = []
        kept: Node = {}
        for source in sources:
            written = source.written
            if "allOf" in written:
                self._context.note([source], "merged into one schema", "it is rebuilt here", "allOf")
            if "$ref" in written and dialect.references == "none":
                self._context.note([source], "replaced by what it refers to", "$ref is not supported", "$ref")
            if (description := written.get("description")) and description not in texts:
                texts.append(description)
            for keyword in written:
                if keyword in _NOT_ANNOTATIONS:
                    continue
                held = written[keyword]
                # A default in the author's form would mislead where the model must write another.
                misleads = keyword == "default" and (
                    conversion is not UNCHANGED or (held is None and dialect.null != "type")
                )
                is_refused = is_bare or misleads or not dialect.allows(keyword)
                if is_refused or kept.get(keyword, schema.get(keyword, held)) != held:
                    in_words += self._annotation_in_words(source, keyword)
                elif keyword != "propertyOrdering" or conversion is UNCHANGED:
                    kept[keyword] = held
        in_words += sentences
        for sentence in dict.fromkeys(in_words) if len(in_words) > 1 else in_words:
            texts.append(sentence if sentence.endswith(".") else f"{sentence}.")
        if not texts and not kept:
            return compiled
        text = joined(texts)
        return _annotated(schema, text, kept, dialect), conversion, size + len(text) // 100

    def _annotation_in_words(self, source: Source, keyword: str) -> list[str]:
        held = source.written[keyword]
        if says_nothing(keyword, held) or (keyword == "title" and _title_repeats_name(source)):
            self._context.note([source], "left out", "it is not supported, and says nothing", keyword)
        elif keyword in PHRASES or (not keyword.startswith(("x-", "$")) and len(compact(held)) <= _LONGEST_UNKNOWN):
            return [self._context.in_words(source, keyword)]
        else:
            self._context.note(
                [source], "left out", f"{keyword} is not supported, and is not meant for a model", keyword
            )
        return []


@lru_cache(maxsize=64)
def _builtin_body(definition: SharedPart, name: str, container: str, dialect: Dialect, defaults: bool) -> Compiled:
    """It owes nothing to the author's schema, so it is written once for all casts."""
    context = Context(dialect, False, frozenset([""] if defaults else []), sys.maxsize)
    return Emitter(Sources(wrap_standard({container: {}})), context).standing_alone(definition, name)


class _WireValidator:
    """Validates wire values against parts of the cast schema, for the unions that have to try their alternatives."""

    def __init__(self, dialect: Dialect) -> None:
        self._is_standard = dialect.null != "nullable"
        self.definitions: Node = {}

    @cached_property
    def _whole(self) -> Schema:
        return wrap_standard(self.definitions)

    def of(self, schema: Node) -> Callable[[Any], bool]:
        standard: list[Node] = [schema] if self._is_standard else []

        def admits(wire: Any) -> bool:
            if not standard:
                standard.append(limits.as_standard(schema))
            return self._whole.accepts(standard[0], wire)

        return admits


def or_null(schema: Node, dialect: Dialect) -> Node:
    """The schema with null as a further value, for a dialect that has a null."""
    may_refuse_null = _ABOUT_ANY_KIND.intersection(schema)
    if "anyOf" in schema and len(may_refuse_null) == 1:
        first, *others = schema["anyOf"]
        branches = [first, *others, {"type": "null"}] if dialect.null == "type" else [or_null(first, dialect), *others]
        return schema | {"anyOf": branches}
    if dialect.null == "nullable":
        return schema | {"nullable": True}
    kind = schema.get("type")
    can_list_null = may_refuse_null <= (_TYPE if dialect.enums == "strings" else _TYPE_AND_ENUM)
    if dialect.type_lists and isinstance(kind, str) and kind != "null" and can_list_null:
        nullable = schema.copy()
        nullable["type"] = [kind, "null"]
        if "enum" in schema:
            nullable["enum"] = [*schema["enum"], None]
        return nullable
    return {"anyOf": [schema, {"type": "null"}]}


def _has_null(node: TypedNode) -> bool:
    """Whether the model can write null itself. JSON text, for one, admits null only as text."""
    node = resolved(node)
    if isinstance(node, UnionNode):
        return any(option.node.kind == "null" for option in node.options)
    return node.kind in ("null", None)


def _fits_all(schema: Schema, parts: Sequence[Part], value: Any) -> bool:
    return all(schema.accepts(part.written if isinstance(part, Source) else part, value) for part in parts)


def _annotated(schema: Node, text: str, kept: Node, dialect: Dialect) -> Node:
    if "anyOf" in schema and dialect.beside_any_of == "nothing":
        return {"anyOf": [_annotated(schema["anyOf"][0], text, {}, dialect), *schema["anyOf"][1:]]}
    if "$ref" in schema and dialect.references == "alone":
        schema = {"anyOf": [schema]}
    if "description" in schema:
        text = joined([text, schema["description"]])
    annotated = schema | kept
    if text:
        annotated["description"] = text
    return annotated


def _title_repeats_name(source: Source) -> bool:
    """Generators title a property after its name, and the root after its class."""
    name = (source.pointer or "").rpartition("/")[2]
    if not name and " " not in source["title"]:
        return True
    return _SEPARATORS.sub("", source["title"]).lower() == _SEPARATORS.sub("", name).lower()

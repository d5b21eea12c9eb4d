"""Read a schema as written into the normal form, which the package's docstring defines."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

from toolcast._errors import DefinitionError
from toolcast._limits import limits
from toolcast._schema.errors import quote
from toolcast._schema.keywords import (
    ANNOTATIONS,
    BOUNDS,
    CONSTRAINTS,
    COUNTS,
    DEFINITIONS,
    HOLD_LIST,
    HOLD_MAP,
    HOLD_ONE,
    IN_PLACE,
    Node,
    Subschema,
    children,
    everything,
    step,
)
from toolcast._schema.references import References, Referent, draft_of
from toolcast._schema.schema import Note, Schema
from toolcast._schema.spellings import (
    FOREIGN_PATTERN,
    Malformed,
    allow_null,
    bare_properties,
    is_usual,
    move_to_description,
    names_a_type,
    respell,
    respell_properties,
)
from toolcast._schema.values import HARMLESS_BYTES, NotJson, check_sharing, checked_copy, kind_of

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_ADDRESSING = {*DEFINITIONS, "$schema", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
_SETTLED_BY_RESPELLING = frozenset({"type", "description", "title", "format", "default", "examples"})
_SETTLED_IF_USUAL = _SETTLED_BY_RESPELLING | {"enum", "minimum", "maximum", "additionalProperties"}
_WRITTEN_AS = {"prefixItems": "items", "items": "additionalItems", "dependentSchemas": "dependencies"}
_WRITTEN_AS |= {"anyOf": "any_of", "additionalProperties": "additional_properties"}
_KNOWN_DRAFT = re.compile(r"https?://json-schema\.org/draft(-0[467]|/2019-09|/2020-12)/schema#?")
_MOST_DEFINITIONS = 10_000
_MOST_DYNAMIC_ANCHORS = 100

# The outermost declaration of each dynamic anchor on the scopes to a node.
Bindings = tuple[tuple[str, Referent], ...]


def snapshot(schema: Any) -> Any:
    """A private copy of a schema as written, known to be JSON and within the limits."""
    # A property costs two levels of JSON: the map, and its own schema.
    depth = 2 * limits.nesting + 4
    try:
        small = min(limits.schema_bytes, HARMLESS_BYTES)
        return checked_copy(schema, max_depth=depth, max_bytes=small, size_limit="schema_bytes")
    except NotJson:
        pass  # Only a large schema can share too much. Any other fault is met again below.
    check_sharing(schema, "the schema's shared dicts and lists")
    try:
        return checked_copy(schema, max_depth=depth, max_bytes=limits.schema_bytes, size_limit="schema_bytes")
    except NotJson as error:
        cause = error.cause.replace(f"{depth} levels", f"{limits.nesting} levels")
        raise DefinitionError(f"the schema at #{''.join(map(step, error.path[:12]))}: {cause}") from None


def read_schema(written: Any) -> Schema:
    """Read a snapshot. Raises `DefinitionError` with the place and the cause."""
    if written is None or written is True:
        written = {}
    elif written is False:
        written = {"not": {}}
    if not isinstance(written, dict):
        raise DefinitionError(f'a schema is an object such as {{"type": "object", ...}}, not {quote(written)}')
    return _Reader(written).read()


class _Reader:
    """Reads the root, and then each definition that a reference has queued in `unread`."""

    def __init__(self, written: Node) -> None:
        self.notes: list[Note] = []
        self.origins: dict[int, str] = {}
        self.written = self.document = written
        self.has_content = False
        # `http://json-schema.org/schema#` names no draft, but does say that this is not OpenAPI or Gemini.
        declared = str(written.get("$schema", ""))
        self.draft = draft_of(written, 2020 if "json-schema.org/" in declared else 0) if declared else 0
        self.container = "definitions" if "definitions" in written and "$defs" not in written else "$defs"
        self.names: dict[tuple[Any, ...], str] = {}
        self.targets: dict[str, Subschema] = {}
        self.unread: list[tuple[str, Referent, Bindings]] = []

    @cached_property
    def references(self) -> References:
        return References(self.document)

    def read(self) -> Schema:
        if "properties" not in self.document or self.document.get("type") != "object":
            self.read_bare_properties()
        draft = self.draft
        root = self.read_node(self.document, "", draft, (self.document,), (), 0)
        assert isinstance(root, dict)
        while self.unread:
            reference, place, bindings = self.unread.pop()
            own_draft = place.draft or draft
            self.targets[reference] = self.read_node(place.node, place.pointer, own_draft, (place,), bindings, 0)
            # A foreign container such as `components` has given up all that is needed of it.
            home = place.pointer.split("/")[1:2]
            if home and home[0] not in CONSTRAINTS | ANNOTATIONS | {"contentSchema"}:
                root.pop(home[0], None)
        if self.targets:
            if "#" in self.targets:
                self.targets["#"] = root
            if named := {key.rpartition("/")[2]: target for key, target in self.targets.items() if key != "#"}:
                root[self.container] = named
            refuse_long_chains(self.targets, self.origins)
        if self.notes and (quoting := [node for node in everything(root) if '"$ref"' in node.get("description", "")]):
            self.references.quote_definitions(quoting, self.origins.values())
        # An older draft's name may stay only on what is still written in that draft.
        declared = self.document.get("$schema") if draft and not self.notes else None
        declared = declared if declared and _KNOWN_DRAFT.fullmatch(str(declared)) else None
        stricter = draft == 4 or (draft in (6, 7) and self.has_content)
        # That draft's validator gets the schema as written, and would misread such a pattern.
        stricter = stricter and not any(note.reason == FOREIGN_PATTERN for note in self.notes)
        return Schema(root, self.targets, self.notes, self.origins, declared, self.written, draft if stricter else None)

    def read_bare_properties(self) -> None:
        try:
            meant = bare_properties(self.document)
        except Malformed as error:
            refuse(step(error.keyword), error.cause)
        if meant:
            self.document = meant
            self.notes.append(Note("", "read as the properties of an object", "the root is a bare map of schemas"))

    def read_node(
        self, written: Any, at: str, draft: int, scopes: tuple[Any, ...], bindings: Bindings, depth: int
    ) -> Subschema:
        """A normalised copy of the node at the pointer `at`.

        `scopes` holds the definition being read and each `$id` since: all that a reference can be relative to.
        """
        if type(written) is not dict:
            return self.read_shorthand(written, at)
        if depth > limits.nesting:
            refuse(at[:200], f"is nested more than {limits.nesting} levels deep (see toolcast.limits.nesting)")
        node = written.copy()
        usual = is_usual(node)
        if usual and _SETTLED_IF_USUAL.issuperset(node):
            self.origins[id(node)] = at
            return node
        if "$id" in node or "id" in node:
            scopes = (*scopes, written)
        draft = draft_of(node, draft) if "$schema" in node else draft
        note = partial(self.note, at)
        try:
            if not usual:
                respell(node, draft, note)
        except Malformed as error:
            refuse(f"{at}/{error.keyword}", error.cause)
        if isinstance(node.get("properties"), dict):
            respell_properties(node, note)
        for keyword, held in node.copy().items():
            if keyword in _SETTLED_BY_RESPELLING or (type(held) is bool and keyword == "additionalProperties"):
                continue
            here = f"{at}/{_written_as(keyword, written) if keyword in _WRITTEN_AS else keyword}"
            if keyword in HOLD_MAP or keyword in HOLD_LIST:
                read = {}
                for name, child in listed_subschemas(keyword, held, here):
                    read[name] = self.read_node(child, here + step(name), draft, scopes, bindings, depth + 1)
                node[keyword] = read if keyword in HOLD_MAP else list(read.values())
            elif keyword == "contentSchema" or (keyword in ("then", "else") and "if" not in node):
                self.read_unused(
                    node, keyword, here, partial(self.read_node, held, here, draft, scopes, bindings, depth + 1)
                )
            elif keyword in HOLD_ONE:
                node[keyword] = self.read_node(held, here, draft, scopes, bindings, depth + 1)
            elif keyword in _ADDRESSING or (keyword == "id" and draft in (3, 4)):
                del node[keyword]
            else:
                check_keyword(node, keyword, here)
        self.has_content = self.has_content or "contentEncoding" in node or "contentMediaType" in node
        for keyword in _REFERENCES:
            if keyword in node:
                self.read_reference(node, keyword, f"{at}/{keyword}", scopes, bindings)
        self.origins[id(node)] = at
        if node.pop("nullable", None) is not True:
            return node
        # A call's arguments are never null, whatever their root says.
        is_the_call = written is scopes[0] and node.get("type") == "object" if scopes else False
        return node if is_the_call else self.read_nullable(node, at)

    def note(self, at: str, keyword: str, did: str, why: str) -> None:
        self.notes.append(Note(f"{at}/{keyword}", did, why))

    def read_nullable(self, node: Node, at: str) -> Node:
        or_null = allow_null(node)
        if or_null.get("anyOf", [None])[0] is not node:  # It may be freed, and its id used again.
            del self.origins[id(node)]
        self.origins[id(or_null)] = at
        self.note(at, "nullable", "read as allowing null", "this is OpenAPI 3.0's spelling")
        return or_null

    def read_unused(self, node: Node, keyword: str, at: str, read: Callable[[], Subschema]) -> None:
        """Read a subschema that constrains nothing. If it is malformed, undo that and keep only its text."""
        records: list[Any] = [self.notes, self.unread, self.origins, self.names, self.targets]
        lengths = list(map(len, records))
        try:
            node[keyword] = read()
        except DefinitionError as error:
            for record, length in zip(records, lengths, strict=True):
                while len(record) > length:
                    record.popitem() if isinstance(record, dict) else record.pop()
            move_to_description(node, keyword)
            self.notes.append(Note(at, "kept as text in the description", f"it has no effect, and {error}"))

    def read_shorthand(self, written: Any, at: str) -> Subschema:
        """A boolean schema, or a bare type name such as "string"."""
        if isinstance(written, bool):
            return written
        if not names_a_type(written):
            refuse(at, f'is {quote(written)}, where a schema such as {{"type": "string"}} belongs')
        self.notes.append(Note(at, "read as a schema of that type", "a type's name stands where a schema belongs"))
        return self.read_node({"type": written}, at, 0, (), (), 0)

    def read_reference(self, node: Node, keyword: str, at: str, scopes: tuple[Any, ...], bindings: Bindings) -> None:
        """Turn any kind of reference into a `$ref` to a top-level definition."""
        written = node[keyword] if keyword == "$ref" else node.pop(keyword)
        if not isinstance(written, str):
            refuse(at, 'must be a string such as "#/$defs/Name"')
        places = [scope if isinstance(scope, Referent) else self.references.referent_of(scope) for scope in scopes]
        bases = [place.base for place in places if place]
        anchors = dict(bindings)
        for base in bases:
            anchors = self.references.dynamic_anchors.get(base, {}) | anchors
        if len(anchors) > _MOST_DYNAMIC_ANCHORS:
            refuse(at, f"is in the scope of more than {_MOST_DYNAMIC_ANCHORS} dynamic anchors; use $anchor instead")
        try:
            target = self.references.resolve(written, bases[-1])
        except LookupError as error:
            refuse(at, f"is {quote(written)}, which {error}")
        if not isinstance(target.node, dict | bool) and target.pointer.count("/") < 2:
            refuse(at, f"is {quote(written)}, which points to {quote(target.node)} and not to a schema")
        anchor = written.partition("#")[2]
        if anchor == "/" and not target.pointer.endswith("/"):
            self.notes.append(Note(at, "read as #", "there is no member with an empty name"))
        if keyword != "$ref" and self.references.dynamic_anchors.get(target.base, {}).get(anchor) is target:
            target = anchors.get(anchor, target)
        reference = self.definition_for(target, tuple(sorted(anchors.items(), key=lambda pair: pair[0])))
        if keyword == "$ref" or "$ref" not in node:
            node["$ref"] = reference
        else:
            node["allOf"] = [*node.get("allOf", []), {"$ref": reference}]

    def definition_for(self, target: Referent, bindings: Bindings) -> str:
        """The `$ref` for a target, which is queued for reading when first met.

        A target gets a definition for each set of dynamic anchors around it, which makes dynamic references plain.
        """
        key = (id(target.node), target.pointer, *((name, id(place.node)) for name, place in bindings))
        if key in self.names:
            return self.names[key]
        if len(self.names) >= _MOST_DEFINITIONS:
            refuse("", f"refers to more than {_MOST_DEFINITIONS:,} definitions; split the tool")
        reference = "#"
        if target.node is not self.document or bindings or self.document.get("nullable") is True:
            stem = re.sub(r"[^A-Za-z0-9_.-]", "_", target.pointer.rpartition("/")[2]) or "Root"
            reference = f"#/{self.container}/{stem}"
            if reference in self.targets:
                reference += f"_{len(self.names)}"
            while reference in self.targets:
                reference += "_"
            self.unread.append((reference, target, bindings))
        self.names[key] = reference
        self.targets[reference] = True
        return reference


def _written_as(keyword: str, written: Node) -> str:
    """The keyword's name before `respell` changed it, for pointers into the schema as written."""
    moved = keyword not in written or (keyword == "items" and isinstance(written["items"], list))
    return _WRITTEN_AS[keyword] if moved and _WRITTEN_AS.get(keyword) in written else keyword


def refuse(at: str, cause: str) -> NoReturn:
    raise DefinitionError(f"the schema at #{at} {cause}") from None


def listed_subschemas(keyword: str, held: Any, at: str) -> Any:
    """The `(index or name, subschema)` pairs of a keyword that holds several."""
    if keyword in HOLD_LIST:
        if not isinstance(held, list) or not held:
            refuse(at, "must be a list of at least one schema")
        return enumerate(held)
    if held == []:  # PHP and Lua write an empty map so.
        return ()
    if not isinstance(held, dict):
        refuse(at, "must map names to schemas")
    return held.items()


def check_keyword(node: Node, keyword: str, at: str) -> None:
    """Refuse a keyword whose value is of the wrong kind, and tidy one that is merely untidy."""
    held = node[keyword]
    if keyword == "required":
        if isinstance(held, bool):  # The parent has read it.
            del node[keyword]
        else:
            node[keyword] = _names(held, at)
    elif keyword == "dependentRequired":
        if not isinstance(held, dict):
            refuse(at, "must map property names to lists of names")
        node[keyword] = {name: _names(names, at + step(name)) for name, names in held.items()}
    elif keyword == "enum" and not isinstance(held, list):
        refuse(at, "must be a list of the allowed values")
    elif keyword == "uniqueItems" and not isinstance(held, bool):
        refuse(at, "must be true or false")
    elif keyword in BOUNDS and (kind_of(held) != "number" or (keyword == "multipleOf" and held <= 0)):
        refuse(at, f"must be a {'positive ' * (keyword == 'multipleOf')}number, not {quote(held)}")
    elif keyword in COUNTS:
        if kind_of(held) != "number" or held < 0 or held != int(held):
            refuse(at, f"must be a whole number, 0 or more, not {quote(held)}")
        node[keyword] = int(held)


def _names(held: Any, at: str) -> list[str]:
    if not isinstance(held, list) or not {str}.issuperset(map(type, held)):
        refuse(at, f"must be a list of property names, not {quote(held)}")
    return list(dict.fromkeys(held))


def refuse_long_chains(targets: Mapping[str, Subschema], origins: Mapping[int, str]) -> None:
    """The validator follows references for one value on its own stack, and a long chain overflows that."""
    lengths: dict[int, int] = {}

    def length(node: Subschema, so_far: int) -> int:
        if not isinstance(node, dict):
            return 0
        if id(node) not in lengths and so_far <= 2 * limits.nesting:
            lengths[id(node)] = 0
            below = [child for _, child in children(node, IN_PLACE)] + [targets.get(node.get("$ref", ""), True)]
            for child in below:
                lengths[id(node)] = max(lengths[id(node)], 1 + length(child, so_far + 1))
        if so_far + lengths.get(id(node), 0) > 2 * limits.nesting:
            cause = f"is over {limits.nesting} levels into a chain of references (see toolcast.limits.nesting)"
            refuse(origins.get(id(node), ""), cause)
        return lengths[id(node)]

    for target in targets.values():
        length(target, 0)

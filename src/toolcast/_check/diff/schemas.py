"""Walk two versions of a schema side by side, to find each place where a value of one is refused by the other.

For parameters, the new version must take every old call. For a result it is the reverse, so the walk is given the
versions the other way round, and only its words differ.

Properties, items and the branches of a choice are paired up, so that a change has a place and recursion needs no
proof. What cannot be taken apart like that goes to the prover whole.
"""

from __future__ import annotations

from collections import deque
from itertools import combinations
from typing import Any, Literal, NamedTuple

from toolcast._check.diff.changes import ChangeEffect
from toolcast._check.diff.places import member_place, shared_places
from toolcast._check.diff.proofs import (
    Version,
    closed_names,
    covers,
    formats_may_refuse,
    is_same_to_old_calls,
    narrow_format,
)
from toolcast._check.diff.words import description_change
from toolcast._schema.errors import quote
from toolcast._schema.keywords import (
    CONSTRAINTS,
    DEFINITIONS,
    HOLDERS,
    KIND_OF_KEYWORD,
    TYPES,
    Node,
    Subschema,
    everything,
    types_of,
)
from toolcast._schema.reader import read_schema, snapshot
from toolcast._schema.schema import Schema
from toolcast._schema.values import identity, kind_of

_PAIRED = frozenset({"properties", "additionalProperties", "items"})
_UNPAIRED = HOLDERS - _PAIRED | {"$ref"}
_OWN = CONSTRAINTS - _PAIRED - {"required"}
_EFFECTS: dict[bool | None, ChangeEffect] = {True: "compatible", False: "breaking", None: "undecided"}
_ANYTHING: Node = {}

RESULT = "result"
"""The place of a result as a whole."""


class Difference(NamedTuple):
    effect: ChangeEffect
    place: str
    message: str
    about: Literal["constraint", "description", "format", "removal"] = "constraint"


class _Wording(NamedTuple):
    """What to say of each difference, in the walk's terms: the old version sends values, and the new takes them."""

    refused: str = "is no longer taken"
    values_refused: str = "no longer takes {}"
    branch_taken: str = "now takes {}"
    more_values: str = "takes other values as well"
    required: str = "is now required"
    required_and_never_sent: str = "is now required"
    optional: str = "is now optional"
    never_sent: str = "is new, and optional"
    undeclared: str = "is no longer declared, so its value may be ignored or refused"
    format_refuses: str = "format may now refuse a value that was valid"


_OF_CALLS = _Wording()
_OF_RESULTS = _Wording(
    refused="may now be returned",
    values_refused="may now be {}",
    branch_taken="is no longer ever {}",
    more_values="has the same values or fewer",
    required="may now be absent",
    required_and_never_sent="is no longer returned",
    optional="is now always returned",
    never_sent="is no longer returned; it was optional, but callers may read it",
    undeclared="is new",
    format_refuses="a value may no longer have its format",
)


def compare_parameters(old: Schema, new: Schema, *, new_is_closed: bool) -> list[Difference]:
    """The differences between two schemas. With `new_is_closed`, the new tool refuses unlisted arguments."""
    before = Version(old, closed_names(old))
    after = Version(new, {id(new.root): set(new.root.get("properties", ()))} if new_is_closed else {})
    return _differences(before, after, of_results=False)


def compare_results(old: Any, new: Any) -> list[Difference]:
    """The differences between two output schemas as written. A new result holds only the properties that it lists."""
    sent, expected = _as_callers_read(new), _as_callers_read(old)
    closed = closed_names(sent, with_bare_root=False)
    return _differences(Version(sent, closed), Version(expected, {}), of_results=True)


def _as_callers_read(written: Any) -> Schema:
    """Callers pass over a field that they do not know, although many generators of schemas close every object."""
    schema = read_schema(snapshot(written))
    for node in everything(schema.root):
        for keyword in ("additionalProperties", "unevaluatedProperties"):
            if node.get(keyword) is False and node.get("properties"):
                del node[keyword]
        if "oneOf" in node and "anyOf" not in node:  # Its branches may overlap now.
            node["anyOf"] = node.pop("oneOf")
    return Schema(schema.root, schema.targets, origins=schema.origins)


def _differences(before: Version, after: Version, *, of_results: bool) -> list[Difference]:
    old, new = before.schema, after.schema
    walk = _Comparison(before, after, of_results=of_results)
    walk.enqueue(old.root, new.root, RESULT if of_results else "")
    found = walk.finish() + walk.unpaired()
    if not (failing := {each for each in found if each.effect != "compatible" and each.about == "constraint"}):
        return found
    # Seen whole, a rule elsewhere may have ruled out the values in question already.
    verdict = covers(after.standalone(new.root), before.standalone(old.root))
    if verdict is None or (verdict is False and any(each.effect == "breaking" for each in found)):
        return found
    return [each._replace(effect=_EFFECTS[verdict]) if each in failing else each for each in found]


class _Comparison:
    """A breadth-first walk over pairs of old and new subschemas. Each pair is compared once."""

    def __init__(self, old: Version, new: Version, *, of_results: bool, is_locating: bool = False) -> None:
        self.old, self.new = old, new
        self.of_results = of_results
        self.words = _OF_RESULTS if of_results else _OF_CALLS
        self.is_locating = is_locating
        self.found: list[Difference] = []
        self.doubted: list[str] = []  # The places of parts that are compatible, but for a format somewhere in them.
        self.shown: set[str] = set()  # The descriptions whose change is reported.
        self.unreached: list[Subschema] = []  # The new branches that no old value goes to.
        self.pending: deque[tuple[Subschema, Subschema, str, bool]] = deque()
        self.is_proved = False  # Below a part that is proved compatible, only harmless changes are looked for.

    def finish(self) -> list[Difference]:
        seen = set()
        while self.pending:
            old, new, place, self.is_proved = self.pending.popleft()
            key = (id(old), id(new), self.is_proved)
            if key not in seen or (old is True and new is False):
                seen.add(key)
                self.compare(old, new, place)
        located = [each.place for each in self.found if (each.effect, each.about) == ("undecided", "format")]
        self.found += (
            Difference("undecided", place, self.words.format_refuses, "format")
            for place in self.doubted
            if not any(each.startswith(place) for each in located)
        )
        return list(dict.fromkeys(self.found))

    def unpaired(self) -> list[Difference]:
        """Changed descriptions and lost parameters or fields, in the parts that the walk could not pair up."""
        found = []
        unreached = set(map(id, self.new.schema.alongside(self.unreached)))
        reported = {each.place.rpartition(".")[2] for each in self.found if each.effect != "compatible"}
        broken = {each.place for each in self.found if each.effect == "breaking"}
        for place, old, new in shared_places(self.old.schema, self.new.schema, RESULT if self.of_results else ""):
            new = [node for node in new if id(node) not in unreached]
            was, now = (
                dict.fromkeys(node["description"] for node in group if "description" in node)
                for group in ((new, old) if self.of_results else (old, new))
            )
            gone, come = (
                [text for text in a if text not in b and text not in self.shown] for a, b in ((was, now), (now, was))
            )
            if gone or come:
                self.shown.update(gone, come)
                message = description_change(" ".join(gone), " ".join(come))
                found.append(Difference("compatible", place, message, "description"))
            if self.of_results and any("object" in types_of(_outline(node)) or "properties" in node for node in old):
                sent, read = ({name for node in group for name in node.get("properties", ())} for group in (old, new))
                for name in sorted(read - sent):
                    if name.rpartition(".")[2] not in reported:
                        at = member_place(place, name)
                        found.append(Difference("undecided", at, self.words.never_sent, "removal"))
            elif not self.of_results and place not in broken:  # A lost branch takes its members with it.
                taken = {name for node in new for name in node.get("properties", ())}
                listed = (
                    name for node in old for name, held in node.get("properties", {}).items() if held is not False
                )
                for name in dict.fromkeys(listed) if taken or not place else ():
                    if name not in taken and name.rpartition(".")[2] not in reported:
                        found += self.dropped(place, name, new)
        return found

    def dropped(self, place: str, name: str, new: list[Node]) -> list[Difference]:
        """An open schema still takes the value, but the tool no longer reads it, unless it now takes any object."""
        if place and any(_is_free_form(node) for node in new):
            return []
        return [Difference("breaking", member_place(place, name), self.words.undeclared, "removal")]

    def report(self, verdict: bool | None, place: str, message: str) -> None:
        """Record a difference. `verdict` is whether old calls stay valid, or None if that is undecided."""
        if verdict or not self.is_proved:
            self.found.append(Difference(_EFFECTS[verdict], place, message))

    def in_order(self, old: Node, new: Node) -> tuple[Node, Node]:
        """The earlier version first."""
        return (new, old) if self.of_results else (old, new)

    def enqueue(self, old: Subschema, new: Subschema, place: str, *, is_branch: bool = False) -> None:
        if not is_branch:
            self.compare_wording(old, new, place)
        self.pending.append((self.old.resolve(old), self.new.resolve(new), place, self.is_proved))

    def compare_wording(self, old: Subschema, new: Subschema, place: str) -> None:
        if isinstance(old, dict) and isinstance(new, dict):
            if old.get("description") != new.get("description"):
                texts = [node.get("description", "") for node in self.in_order(old, new)]
                self.shown.update(texts)
                self.found.append(Difference("compatible", place, description_change(*texts), "description"))
            if differs("default", old, new):
                self.report(True, place, was_and_is("default", *self.in_order(old, new)))

    def compare(self, old: Subschema, new: Subschema, place: str) -> None:
        if old is False or new is True:
            return
        if new is False:
            self.report(covers(False, self.old.standalone(old)), place, self.words.refused)
            return
        old = _ANYTHING if old is True else old
        if (listed := _listed_values(old)) is not None:
            valid = (member for member in listed if self.old.schema.accepts(old, member))
            if lost := [member for member in valid if not self.new.schema.accepts(new, member)]:
                self.report(False, place, self.words.values_refused.format(quote(lost, 200)[1:].removesuffix("]")))
            elif formats_may_refuse(self.old, old, self.new, new):
                self.doubted.append(place)
            elif any(differs(keyword, old, new) for keyword in ("enum", "const")):
                self.report(True, place, self.words.more_values)
        elif _UNPAIRED.isdisjoint(old) and _UNPAIRED.isdisjoint(new):
            self.compare_plain(self.old.with_closing(old), self.new.with_closing(new), place)
        elif not self.pair_branches(old, new, place):
            self.compare_whole(old, new, place)

    def compare_plain(self, old: Node, new: Node, place: str) -> None:
        """Compare two nodes without combinators keyword by keyword, and enqueue their members."""
        outline = _outline(old)
        was_required, is_required = set(old.get("required", ())), set(new.get("required", ()))
        for name in sorted(is_required - was_required):
            message = self.words.required if name in old.get("properties", ()) else self.words.required_and_never_sent
            self.report(covers({"required": [name]}, outline), member_place(place, name), message)
        for name in sorted(was_required - is_required):
            if name in new.get("properties", ()):
                self.report(True, member_place(place, name), self.words.optional)
        for keyword in new | old:
            if keyword in _OWN and differs(keyword, old, new):
                verdict = keyword not in new or covers({keyword: new[keyword]}, outline)
                self.report(verdict, place, was_and_is(keyword, *self.in_order(old, new)))
        if differs("format", old, new) and ("type" in old or not self.is_proved):
            effect = _EFFECTS[None if narrow_format(new) else True]
            self.found.append(Difference(effect, place, was_and_is("format", *self.in_order(old, new)), "format"))
        kinds = types_of(outline) or ("array", "object")
        if "array" in kinds and "items" in new and old.get("maxItems") != 0:
            self.enqueue(old.get("items", True), new["items"], f"{place}[]")
        if "object" in kinds:
            self.pair_properties(old, new, place)

    def pair_properties(self, old: Node, new: Node, place: str) -> None:
        old_listed, new_listed = old.get("properties", {}), new.get("properties", {})
        old_others, new_others = old.get("additionalProperties", True), new.get("additionalProperties", True)
        for name in old_listed | new_listed:
            before, after = old_listed.get(name, old_others), new_listed.get(name, new_others)
            if self.of_results and name not in old_listed and before is True:
                before = False  # A field that is no longer declared has gone, though the object is open.
            if before is False and after is not False and name not in new.get("required", ()):
                effect = _EFFECTS[None if self.of_results else True]
                self.found.append(Difference(effect, member_place(place, name), self.words.never_sent, "removal"))
            elif isinstance(before, dict) and name not in new_listed:
                if self.of_results and after is True:
                    self.report(True, member_place(place, name), self.words.undeclared)
                elif after is not False and not (self.of_results or self.is_proved or self.is_locating):
                    self.found += self.dropped(place, name, [new])
            self.enqueue(before, after, member_place(place, name))
        self.enqueue(old_others, new_others, member_place(place, "*"))

    def pair_branches(self, old: Node, new: Node, place: str) -> bool:
        """Pair each old branch of a union with its new one. Returns False if one could go to several."""
        ours, theirs = _branches_of(self.old, old), _branches_of(self.new, new)
        pairs = [(a, self.namesakes(a, theirs) or _successors(self.old, a, self.new, theirs)) for a in ours]
        if (ours == [old] and theirs == [new]) or any(len(fitting) > 1 for _, fitting in pairs):
            return False
        for branch, fitting in pairs:
            if fitting:
                self.enqueue(branch, fitting[0], place, is_branch=True)
            elif not (verdict := covers(False, self.old.standalone(branch))):
                self.report(verdict, place, self.words.values_refused.format(quote(_label(branch), 200)))
        reached = {id(branch) for _, fitting in pairs for branch in fitting}
        for branch in theirs:
            if id(branch) not in reached and branch is not False and branch not in ours:
                self.unreached.append(branch)
                self.report(True, place, self.words.branch_taken.format(quote(_label(branch), 200)))
        return True

    def namesakes(self, branch: Subschema, others: list[Subschema]) -> list[Subschema]:
        """The other version of a definition. Callers read a result as the type that it is, whatever else it fits."""
        origin = self.old.schema.origins.get(id(branch), "")
        if not self.of_results or origin.count("/") != 2 or origin.split("/")[1] not in DEFINITIONS:
            return []
        return [other for other in others if self.new.schema.origins.get(id(other)) == origin][:1]

    def compare_whole(self, old: Node, new: Node, place: str) -> None:
        """Give two nodes that cannot be taken apart to the prover."""
        if is_same_to_old_calls(self.old, old, self.new, new):
            verdict: bool | None = True
        else:
            verdict = self.is_proved or covers(self.new.standalone(new), self.old.standalone(old))
            changed = [
                keyword for keyword in (_UNPAIRED if verdict else CONSTRAINTS - _PAIRED) if differs(keyword, old, new)
            ]
            breaks = self.locate(old, new, place) if verdict is False and not self.is_locating else []
            self.found += breaks
            if not breaks and (changed or not verdict):
                self.report(verdict, place, f"{' and '.join(sorted(changed)) or 'its schema'} changed")
        if verdict:
            if not self.is_proved and formats_may_refuse(self.old, old, self.new, new):
                self.doubted.append(place)
            self.is_proved = True
            self.compare_plain(_merged(self.old, old), _merged(self.new, new), place)

    def locate(self, old: Node, new: Node, place: str) -> list[Difference]:
        """Find the places of a break that has been proved."""
        walk = _Comparison(self.old, self.new, of_results=self.of_results, is_locating=True)
        walk.compare_plain(_merged(self.old, old), _merged(self.new, new), place)
        return [each for each in walk.finish() if each.effect == "breaking"]


def _merged(version: Version, node: Node) -> Node:
    """Roughly what a node demands for certain, as one node. Good for naming places, not for proofs."""
    merged: Node = {}
    for part in map(version.with_closing, version.schema.alongside([node], frozenset({"allOf"}))):
        listed = {name: child for name, child in merged.get("properties", {}).items() if child is not True}
        required = [*merged.get("required", ()), *part.get("required", ())]
        merged |= {keyword: held for keyword, held in part.items() if keyword not in _UNPAIRED}
        merged |= {"properties": merged.get("properties", {}) | listed, "required": list(dict.fromkeys(required))}
    return merged


def _outline(node: Node) -> Node:
    """What a node demands without looking into any member. Keywords of one type alone imply that type."""
    outline = {keyword: held for keyword, held in node.items() if keyword in CONSTRAINTS - _PAIRED}
    if node.get("additionalProperties") is False:
        outline |= {"properties": dict.fromkeys(node.get("properties", ()), True), "additionalProperties": False}
    kinds = {KIND_OF_KEYWORD[keyword] for keyword in node if keyword in KIND_OF_KEYWORD}
    return {"type": kinds.pop(), **outline} if len(kinds) == 1 else outline


def _is_free_form(node: Node) -> bool:
    return "object" in types_of(node) and "properties" not in node and _UNPAIRED.isdisjoint(node)


def _label(branch: Subschema) -> Any:
    """What to call a branch in a message: its tag, or else its constraints."""
    if isinstance(branch, bool):
        return branch
    listed = {name: _listed_values(child) or [] for name, child in branch.get("properties", {}).items()}
    tags = {name: values[0] for name, values in listed.items() if len(values) == 1}
    return tags or {keyword: held for keyword, held in branch.items() if keyword in CONSTRAINTS or keyword == "format"}


def differs(keyword: str, old: Node, new: Node) -> bool:
    return bool((keyword in old, identity(old.get(keyword))) != (keyword in new, identity(new.get(keyword))))


def was_and_is(keyword: str, old: Node, new: Node) -> str:
    before, after = (quote(node[keyword], 120) if keyword in node else "unset" for node in (old, new))
    return f"{keyword} was {before}, and is now {after}"


def _branches_of(version: Version, node: Node) -> list[Subschema]:
    """The branches of a union, with those of any union among them, as where one is made nullable."""
    found: list[Subschema] = []
    pending: list[Subschema] = [node]
    seen = set()
    while pending:
        if id(branch := pending.pop()) not in seen:
            seen.add(id(branch))
            inner = _own_branches(version, branch) if isinstance(branch, dict) else [branch]
            if len(inner) == 1 and inner[0] is branch:
                found.append(branch)
            else:
                pending += reversed(inner)
    return found


def _own_branches(version: Version, node: Node) -> list[Subschema]:
    """The branches of a node that takes just what any of them does. Any other node is its own one branch."""
    for keyword in ("anyOf", "oneOf"):
        if keyword in node and node.keys() & CONSTRAINTS <= {keyword, "type"} and id(node) not in version.closed:
            found = [version.resolve(branch) for branch in node[keyword]]
            is_typed_alike = "type" not in node or all(set() < _named(branch) <= _named(node) for branch in found)
            pairs = combinations(found, 2) if keyword == "oneOf" else ()
            if is_typed_alike and all(_are_disjoint(version, a, version, b) for a, b in pairs):
                return found
    return [node]


def _successors(before: Version, old: Subschema, after: Version, branches: list[Subschema]) -> list[Subschema]:
    """The new branches that the values of an old one may go to, or just one of them where that settles the matter."""
    fitting = [branch for branch in branches if not _are_disjoint(before, old, after, branch)]
    if len(fitting) < 2 or isinstance(old, bool):
        return fitting
    nodes = [branch for branch in fitting if isinstance(branch, dict)]
    nodes.sort(key=lambda node: node.get("format") != old.get("format"))
    if same := next((node for node in nodes if is_same_to_old_calls(before, old, after, node)), None):
        return [same]
    if "properties" in old and types_of(old) == ["object"]:
        # A call that holds only what the old branch lists cannot go to one that requires something else.
        listed = {*old["properties"], *old.get("required", ())}
        within = [each for each in fitting if isinstance(each, bool) or listed.issuperset(each.get("required", ()))]
        if len(within) == 1:
            return within
    return fitting


def _are_disjoint(one: Version, a: Subschema, other: Version, b: Subschema) -> bool:
    """True only where no value fits both: their types differ, or the values of a required tag."""
    if isinstance(a, bool) or isinstance(b, bool):
        return a is False or b is False
    shared = _kinds(a) & _kinds(b)
    if shared != {"object"}:
        return not shared or _values_differ(a, b)
    tags = a.get("properties", {}).keys() & b.get("properties", {}).keys()
    tags &= {*a.get("required", ()), *b.get("required", ())}
    return any(_values_differ(one.resolve(a["properties"][t]), other.resolve(b["properties"][t])) for t in tags)


def _listed_values(node: Subschema) -> list[Any] | None:
    """The values of a node that lists them."""
    return None if isinstance(node, bool) else [node["const"]] if "const" in node else node.get("enum")


def _values_differ(a: Subschema, b: Subschema) -> bool:
    ours, theirs = _listed_values(a), _listed_values(b)
    return ours is not None and theirs is not None and set(map(identity, ours)).isdisjoint(map(identity, theirs))


def _named(node: Subschema) -> set[str]:
    return set() if isinstance(node, bool) else set(types_of(node))


def _kinds(node: Node) -> set[str]:
    named = types_of(node) or map(kind_of, _listed_values(node) or ())
    return {"number" if name == "integer" else name for name in named} or set(TYPES)

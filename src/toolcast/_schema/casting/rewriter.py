"""Take every node through the list of rewrites, and decide how far references are followed.

A node is rewritten before its children, so the nodes that a rewrite makes are rewritten in their turn. Only a union
comes after its options, because it must know how they look on the wire.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

from toolcast._schema.casting.context import Context, TooBig
from toolcast._schema.casting.dialects import Dialect
from toolcast._schema.casting.nodes import ObjectNode, OpaqueNode, RefNode, SharedPart, TypedNode, UnionNode
from toolcast._schema.casting.passes import REWRITES, Rewrite, RewriteRow
from toolcast._schema.casting.shapes import Shape, distinct
from toolcast._schema.keywords import DEFINITIONS
from toolcast._schema.values import compact

DEEPEST = 24
_MOST_UNROLLS = 2
_LEVELS_PER_UNROLL = 3
"""Under a depth limit, repeating a recursive part costs this many levels, so that other parts are declared first."""


def by_node_type(rewrites: Sequence[RewriteRow]) -> Callable[..., list[tuple[int, Rewrite]]]:
    """A cached look-up of the rewrites that take a type of node, from some place in the list on."""

    @cache
    def find(node_type: type[TypedNode], start: int) -> list[tuple[int, Rewrite]]:
        return [
            (i, rewrite) for i, (takes, rewrite) in enumerate(rewrites) if i >= start and issubclass(node_type, takes)
        ]

    return find


_rewrites_for = by_node_type(REWRITES)


@lru_cache(maxsize=64)
def _builtin_parts(dialect: Dialect, rewrites: object) -> dict[Hashable, SharedPart]:
    """A recursive part that is not the author's comes out of the same rewrites alike, so all casts share it."""
    return {}


class Rewriter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._depth = 1
        self._unrolls = 0
        self._cuts = 0
        self._open: dict[Hashable, SharedPart] = {}
        """The definitions on the way to the current node."""
        self._done: dict[Hashable, SharedPart] = {}

    def rewrite(self, node: TypedNode) -> TypedNode:
        return node if node.is_rewritten else self._finish(self._apply(node))

    def _apply(self, node: TypedNode, start: int = 0) -> TypedNode:
        is_union, context = type(node) is UnionNode, self._context
        for index, rewrite in _rewrites_for(type(node), start):
            if is_union:
                node.map_children(self.rewrite)
            if new := rewrite(node, context):
                return self._apply(new, index + 1)
        return node

    def _finish(self, node: TypedNode) -> TypedNode:
        if type(node) is RefNode:
            return self._follow(node)
        node.converts = bool(node.inverses)
        for child in node.map_children(self.rewrite):
            if child.converts:
                node.converts = True
            if child.is_narrowed:
                node.is_narrowed = True
        node.is_rewritten = True
        return node

    def _follow(self, use: RefNode) -> TypedNode:
        """Give a reference its definition. Where the dialect or the depth limit forbids that, unroll it or cut it."""
        dialect, limit = self._context.dialect, self._context.depth_limit
        is_container = use.shape.is_container
        level = self._depth + _LEVELS_PER_UNROLL * self._unrolls if is_container else 0
        self._context.deepest = max(self._context.deepest, level)
        if limit is not None and level >= limit:
            self._cuts += 1
            return self._cut(use, "the schema would be too large")
        # A chain of definitions is followed one inside the other, though it is written flat.
        if is_container and self._depth > (DEEPEST if dialect.references == "none" else 2 * DEEPEST):
            raise TooBig
        key = use.key if use.is_builtin else (use.key, self._unrolls)
        if key not in self._open:
            is_constant = use.is_builtin and dialect.recursion == "any"
            built = _builtin_parts(dialect, _rewrites_for) if is_constant else {}
            use.definition = built.get(key) or built.setdefault(key, self._definition(use, key))
            use.converts, use.is_narrowed = use.definition.body.converts, use.definition.body.is_narrowed
        elif dialect.recursion == "any":
            use.definition = self._open[key]
            use.definition.name = use.name or use.definition.name
            use.definition.is_recursive = use.converts = True
            use.is_narrowed = dialect.objects == "closed" and not use.is_builtin
        else:
            return self._unroll(use)
        use.is_rewritten, use.is_free = True, use.is_builtin and not self._unrolls
        return use

    def _definition(self, use: RefNode, key: Hashable) -> SharedPart:
        """Build and rewrite a part once. One that the depth limit has cut is good only at the same depth."""
        if key in self._done:
            return self._done[key]
        if (key, self._depth) in self._done:
            self._cuts += 1
            return self._done[key, self._depth]
        cuts, depth, body = self._cuts, self._depth, use.build()
        has_entries = isinstance(body, ObjectNode) and body.others is not None and not self._context.dialect.has_maps
        self._depth += use.shape.is_container + has_entries
        definition = self._open[key] = SharedPart(use.name, body)
        definition.body = self._apply(body)  # Now, since a union below may refer to it and must see its form.
        definition.body = self._finish(definition.body)
        self._depth = depth
        self._done[key if self._cuts == cuts else (key, depth)] = self._open.pop(key)
        return definition

    def _unroll(self, use: RefNode) -> TypedNode:
        if not use.shape.is_container:  # The objects and arrays in a union are unrolled one by one.
            body = use.build()
            body.annotated_by = (*use.annotated_by, *body.annotated_by)
            return self.rewrite(body)
        if self._unrolls == (_MOST_UNROLLS if self._context.depth_limit is None else 1):
            return self._cut(use, "recursion is not supported")
        self._context.note(use.sources, "recursion unrolled", "recursion is not supported")
        self._unrolls += 1
        unrolled = self._follow(use)
        self._unrolls -= 1
        return unrolled

    def _cut(self, use: RefNode, reason: str) -> TypedNode:
        context, shape = self._context, use.shape
        context.loses_constraints = True
        context.note(use.sources, "sent as JSON text" if context.dialect.needs_type else "described in words", reason)
        node = OpaqueNode(f"an {shape.kind} that fits {compact(_quoted(shape))}", shape.kind)
        of_forms = [source for form in shape.forms for source in form.annotated_by if source not in form.sources]
        node.annotated_by = [*use.annotated_by, *of_forms]
        context.spend(1 + len(node.what) // 100)
        return self.rewrite(node)


def _quoted(shape: Shape) -> Any:
    """A shape as a schema. A definition is only named, since it is spelled out once, at its first mention."""
    if shape.forms:
        return {"anyOf": [_quoted(form) for form in shape.forms]}
    parts = [
        {"$ref": source.reference}
        if source.reference
        else {keyword: held for keyword, held in source.written.items() if keyword not in DEFINITIONS}
        for source in distinct((*shape.sources, *(source for source, _ in shape.rules)))
    ]
    return parts[0] if len(parts) == 1 else {"allOf": parts}

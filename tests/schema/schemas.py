"""Seeded schemas that mix references, unions, allOf, conditionals, maps, odd names and recursion."""

import copy
import random

NAMES = ["a", "b", "c", "kind", "type", "properties", "value", "key", "json", "entries", "other_keys", "item1"]
NAMES += ["$id", "a b", "a_b", "a/b~", "", "1st", "größe", "n" * 70]
MEMBERS = ["on", "off", "", "null", "1", 1, 2, 2.5, True, None, [1], {"k": 1}]
SCALARS = [
    *({"type": kind} for kind in ("string", "string", "integer", "number", "boolean", "null")),
    {"type": ["string", "null"]},
    {"type": ["string", "null"], "default": None},
    {"type": ["integer", "string", "boolean"]},
    {"type": "string", "minLength": 2, "maxLength": 17, "format": "uri"},
    {"type": "string", "pattern": "^(?!x)[a-z]+$"},
    {"type": "string", "pattern": "[a-z]", "default": "oak"},
    {"type": "integer", "minimum": 3, "exclusiveMaximum": 41},
    {"type": "number", "multipleOf": 2, "default": 4},
    {"minimum": 5},
    {"type": "object"},
    {"type": "array"},
    {},
]
# What people leave in a schema by mistake, or write so rarely that converters forget it.
ODDITIES = [
    {"required": ["a", "un listed"]},
    {"properties": {"b": {"type": "string", "description": "A stray property."}}},
    {"items": {"type": "string", "description": "Stray items.", "maxLength": 33}},
    {"additionalProperties": False},
    {"additionalProperties": True},
    {"patternProperties": {"^a": {"type": ["string", "object"], "description": "By pattern."}}},
    {"propertyNames": {"maxLength": 4}},
    {"enum": ["stray", 3, None]},
    {"type": ["object", "string", "null"]},
    {"type": ["array", "object"]},
    {"not": {"type": "null"}},
    {"minLength": 3, "maximum": 77},
    {"default": "a default", "title": "A title", "examples": [1]},
    {"default": None},
    {"contains": {"type": "integer"}},
    {"dependentSchemas": {"a": {"properties": {"c": {"type": "integer", "description": "Goes with a."}}}}},
]


def generated(seed):
    """Every other one is as untidy as a hand-written configuration schema."""
    return _Writer(random.Random(seed), untidy=seed % 2).root()


class _Writer:
    def __init__(self, chance, untidy):
        self.chance, self.untidy = chance, untidy
        self.definitions = [f"D{number}" for number in range(chance.randint(0, 3))]
        self.texts = 0

    def root(self):
        root = self.chance.choice([self.object] * 5 + [self.union, self.all_of, self.conditional, self.array])(3)
        if self.definitions:
            # A definition that is only a reference could make a cycle with no value in it.
            kinds = [self.object, self.object, self.array, self.tagged, self.map]
            root["$defs"] = {name: self.chance.choice(kinds)(2) for name in self.definitions}
        return self.roughened(root)

    def roughened(self, node):
        if self.untidy and self.chance.random() < 0.15:
            node.pop("type", None)
        if self.untidy and self.chance.random() < 0.25:
            return copy.deepcopy(self.chance.choice(ODDITIES)) | node
        return node

    def node(self, depth):
        kinds = [self.scalar] * 4 + [self.enum, self.reference, self.reference]
        if depth > 0:
            kinds += [self.object, self.object, self.array, self.tuple, self.map, self.union, self.union]
            kinds += [self.tagged, self.all_of, self.conditional]
        node = self.roughened(self.chance.choice(kinds)(depth))
        if self.chance.random() < 0.3:
            self.texts += 1
            node["description"] = f"Text {self.texts}."
        return node

    def scalar(self, depth):
        return dict(self.chance.choice(SCALARS))

    def enum(self, depth):
        members = self.chance.sample(MEMBERS, self.chance.randint(1, 3))
        return {"enum": members} if len(members) > 1 else {"const": members[0]}

    def reference(self, depth):
        return {"$ref": f"#/$defs/{self.chance.choice(self.definitions)}"} if self.definitions else self.scalar(depth)

    def object(self, depth):
        chance = self.chance
        names = chance.sample(NAMES[:4] if chance.random() < 0.5 else NAMES, chance.randint(1, 3))
        node = {"type": "object", "properties": {name: self.node(depth - 1) for name in names}}
        node["required"] = [name for name in names if chance.random() < 0.4]
        extra = chance.randint(0, 15)
        if extra < 5:
            node["additionalProperties"] = False if extra < 3 else self.node(depth - 1)
        elif extra == 5:
            node["minProperties"] = 1
        elif extra == 6:
            node["dependentRequired"] = {names[0]: names[1:]}
        elif extra == 7:
            node["oneOf"] = [{"required": [name]} for name in names]
        elif extra == 8:
            node["properties"]["self"] = {"$ref": "#"}
        elif extra == 9:
            node["maxProperties"] = 2
        return node

    def map(self, depth):
        if self.chance.random() < 0.6:
            return {"type": "object", "additionalProperties": self.node(depth - 1)}
        patterned = {"type": "object", "patternProperties": {"^[a-z]": self.node(depth - 1)}}
        return patterned | self.chance.choice([{}, {"additionalProperties": False}])

    def array(self, depth):
        limits = self.chance.choice([{}, {}, {"minItems": 2}, {"maxItems": 3}, {"uniqueItems": True}])
        return {"type": "array", "items": self.node(depth - 1)} | limits

    def tuple(self, depth):
        rest = self.chance.choice([{"minItems": 2, "maxItems": 2}, {"items": False}, {"items": self.node(0)}])
        return {"type": "array", "prefixItems": [self.node(depth - 1), self.node(depth - 1)]} | rest

    def union(self, depth):
        branches = [self.node(depth - 1) for _ in range(self.chance.randint(2, 3))]
        return {self.chance.choice(["anyOf", "oneOf"]): branches}

    def tagged(self, depth):
        branches = [self.object(depth - 1) for _ in range(2)]
        for tag, branch in zip(self.chance.sample(MEMBERS[:8], 2), branches, strict=True):
            branch["properties"]["tag"] = {"const": tag}
            branch["required"].append("tag")
        return {"oneOf": branches}

    def all_of(self, depth):
        return {"allOf": [self.chance.choice([self.object, self.reference, self.node])(depth - 1) for _ in range(2)]}

    def conditional(self, depth):
        node = self.object(depth)
        name = next(iter(node["properties"]))
        if self.chance.random() < 0.2:
            return node | {"not": {"required": [name]}}
        return node | {"if": {"required": [name]}, "then": self.object(depth - 1), "else": self.object(depth - 1)}

"""Seeded values for a schema, labelled by a validator that knows nothing of casting."""

import copy
import random

import jsonschema_rs

KEYWORDS_OF = {
    "object": {"properties", "required", "additionalProperties", "patternProperties", "propertyNames"}
    | {"minProperties", "maxProperties", "dependentRequired", "dependentSchemas", "dependencies"}
    | {"unevaluatedProperties"},
    "array": {"items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems", "contains"},
    "string": {"minLength", "maxLength", "pattern"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
PYTHON_TYPES = {"object": (dict,), "array": (list,), "string": (str,), "number": (int, float)}
WORDS = ["oak", "x-1", "", "null", "7", "A_b", "[1]", "1.2.3", "é ü", "true", "a"]
JUNK = [None, 7, 2.5, True, "oak", "null", [], {}, [7, "a"], {"k": 1}]


def validator(schema):
    return jsonschema_rs.validator_for(schema, validate_formats=False, offline=True)


def at_pointer(root, pointer):
    for step in pointer.split("/")[1:]:
        name = step.replace("~1", "/").replace("~0", "~")
        root = root[int(name) if isinstance(root, list) else name]
    return root


def instances(schema, seed, tries=12):
    """Valid and invalid values. Valid ones that either allowed reading would rule out are left out."""
    maker, is_valid = _Maker(schema, random.Random(seed)), validator(schema).is_valid
    valid, invalid = [], []
    for _ in range(tries):
        made = maker.value([schema], 0)
        for value in (made, maker.spoiled(copy.deepcopy(made))):
            if not is_valid(value):
                invalid.append(value)
            elif value not in valid and maker.is_meant(value, [schema]):
                valid.append(value)
    return valid, invalid[:6]


def _implied_kind(node):
    kinds = [kind for kind, keywords in KEYWORDS_OF.items() if keywords & node.keys()]
    return kinds[0] if len(kinds) == 1 and "type" not in node else None


def _member_schemas(node, key):
    if isinstance(key, int):
        first, rest = node.get("prefixItems", []), node.get("items", True)
        if isinstance(rest, list):
            first, rest = rest, node.get("additionalItems", True)
        return [first[key] if key < len(first) else rest]
    found = [s for p, s in node.get("patternProperties", {}).items() if validator({"pattern": p}).is_valid(key)]
    if key in node.get("properties", {}):
        return [node["properties"][key], *found]
    return found or [node.get("additionalProperties", True)]


class _Maker:
    def __init__(self, root, chance):
        self.root, self.chance = root, chance

    def gather(self, nodes, pick):
        """The nodes, with what they refer to and the branches that `pick` takes."""
        found = {}
        for node in (pending := list(nodes)):
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                pending += [at_pointer(self.root, node["$ref"])] if "$ref" in node else []
                pending += node.get("allOf", [])
                for branches in (node.get("anyOf"), node.get("oneOf")):
                    pending += pick(branches) if branches else []
                pending += pick([node.get("then"), node.get("else")]) if "if" in node else []
        return list(found.values())

    def value(self, nodes, depth):
        chance = self.chance
        here = self.gather(nodes, lambda branches: [chance.choice(branches)])
        merged = {key: held for node in here for key, held in node.items()}
        if "const" in merged or merged.get("enum"):
            return copy.deepcopy(merged["const"] if "const" in merged else chance.choice(merged["enum"]))
        kind = merged.get("type") or _implied_kind(merged)
        kind = chance.choice(kind) if isinstance(kind, list) else kind
        if kind == "object" and depth < 12:
            return {key: self.member(here, key, depth) for key in self.keys(here, merged, depth)}
        if kind == "array" and depth < 12:
            count = max(merged.get("minItems", 0), chance.randint(0, 2) if depth < 5 else 0)
            return [self.member(here, i, depth) for i in range(min(count, merged.get("maxItems", 9), 9))]
        if kind == "string":
            fits = validator({key: merged[key] for key in KEYWORDS_OF["string"] & merged.keys()}).is_valid
            return chance.choice([word for word in WORDS if fits(word)] or WORDS)
        if kind in ("integer", "number"):
            return merged.get("minimum", 0) + chance.choice([0, 1, 2, 4] + [0.5] * (kind == "number"))
        return {"boolean": chance.random() < 0.5, "null": None}.get(kind, copy.deepcopy(chance.choice(JUNK)))

    def member(self, here, key, depth):
        return self.value([child for node in here for child in _member_schemas(node, key)], depth + 1)

    def keys(self, here, merged, depth):
        listed = [name for node in here for name in node.get("properties", {})]
        share = min(0.6, 4 / (len(listed) + 1)) * (depth < 5)
        keys = [name for node in here for name in node.get("required", [])]
        keys += [name for name in listed if self.chance.random() < share]
        if depth < 5 and (not listed or merged.get("additionalProperties") or "patternProperties" in merged):
            keys += self.chance.sample(WORDS, self.chance.randint(0, 2))
        return dict.fromkeys(keys)

    def spoiled(self, value):
        if not isinstance(value, dict | list) or not value or self.chance.random() < 0.1:
            return copy.deepcopy(self.chance.choice(JUNK))
        key = self.chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if self.chance.random() < 0.25:
            del value[key]
        else:
            value[key] = self.spoiled(value[key])
        return value

    def is_meant(self, value, nodes):
        here = self.gather(nodes, list)
        if any(type(value) not in PYTHON_TYPES[kind] for kind in map(_implied_kind, here) if kind):
            return False
        if isinstance(value, dict):
            listed = {name for node in here for name in node.get("properties", {})}
            silent = [node for node in here if not {"additionalProperties", "patternProperties"} & node.keys()]
            closable = any(node.get("properties") or node is self.root for node in silent)
            if closable and value.keys() - listed:
                return False
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        return all(self.is_meant(value[key], [c for node in here for c in _member_schemas(node, key)]) for key in keys)

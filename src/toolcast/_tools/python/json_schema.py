"""Have pydantic describe a type: first as an adapter with its core schema, then as JSON Schema."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, get_origin

from pydantic import Field, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import SchemaError, core_schema

from toolcast._schema.parameters import with_unwritten
from toolcast._tools.python.defaults import is_showable, may_show
from toolcast._tools.python.docstrings import class_docstring, read_docstring
from toolcast._tools.python.marks import CLOSED, DEFAULTED, HIDDEN_DEFAULT, take_marks
from toolcast._tools.python.type_hints import Scope, UnusableType, injected_class
from toolcast._tools.python.typed_dicts import backported_typed_dicts

_LIBRARIES = ("builtins", "typing", "abc", "pydantic")
_METHOD_NAMES = {kind: method.__name__ for kind, method in GenerateJsonSchema().build_schema_type_to_method().items()}


def split_field(annotation: Any) -> tuple[Any, FieldInfo | None]:
    """Part `Annotated[T, Field(...)]` into the value's type and the field.

    An alias, default or description belongs to the parameter, and an adapter would warn of it.
    """
    if get_origin(annotation) is not Annotated:
        return annotation, None
    field = FieldInfo.from_annotation(annotation)
    names = ("title", "examples", "json_schema_extra", "discriminator")
    kept = {name: getattr(field, name) for name in names if getattr(field, name) is not None}
    metadata = [*field.metadata, Field(**kept)] if kept else field.metadata
    return Annotated[field.annotation, *metadata] if metadata else field.annotation, field


def adapter_for(annotation: Any, scope: Scope) -> TypeAdapter[Any]:
    try:
        return _complete_adapter(annotation, scope)
    except PydanticUserError as error:
        if error.code != "typed-dict-version":
            raise
    with backported_typed_dicts(annotation, scope):
        return _complete_adapter(annotation, scope)


def _complete_adapter(annotation: Any, scope: Scope) -> TypeAdapter[Any]:
    adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    while not adapter.pydantic_complete:  # A local class's fields may name other local classes.
        try:
            adapter.rebuild(_types_namespace=scope.locals)  # A documented argument, despite its underscore.
            break
        except PydanticUndefinedAnnotation as error:
            if not scope.find(error.name):
                raise
    return adapter


@contextmanager
def as_unusable_type() -> Iterator[None]:
    """Turn pydantic's refusal of a type into `UnusableType`."""
    try:
        yield
    except PydanticUndefinedAnnotation as error:
        raise UnusableType(
            f"it refers to {error.name!r}, which is not defined. Define or import that at run time"
        ) from error
    except (PydanticUserError, SchemaError, NameError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0].partition(". Set `arbitrary_types_allowed")[0].rstrip(".")
        raise UnusableType(
            f"it has no JSON form ({cause}). Use JSON's own types, a dataclass, a TypedDict or a pydantic model"
        ) from error


def write_schema(adapter: TypeAdapter[Any], mode: JsonSchemaMode, suffix: str = "") -> dict[str, Any]:
    """The adapter's JSON Schema, with `suffix` added to each name in `$defs`."""
    schema = adapter.json_schema(mode=mode, schema_generator=_Generator, ref_template=f"#/$defs/{{model}}{suffix}")
    if "$defs" in schema:
        schema["$defs"] = {name + suffix: definition for name, definition in schema["$defs"].items()}
    return schema


def branch_schemas(branches: list[Any], definitions: list[Any]) -> list[dict[str, Any] | None]:
    """The schema that each of a union's branches enforces, or None for a branch that a model is not shown."""
    from toolcast._schema.reader import read_schema

    # A union leaves out a branch that has no schema, where anything else would raise.
    listed = core_schema.tuple_schema([core_schema.union_schema([branch]) for branch in branches])
    try:
        whole = _Generator().generate(core_schema.definitions_schema(listed, definitions))
    except PydanticUserError:  # The author wrote a schema by hand for a type that has none.
        return [None] * len(branches)
    whole = with_unwritten(whole, take_marks(whole)[0])
    shared = {"$defs": whole.get("$defs", {})}
    return [
        None if each == {"anyOf": []} else read_schema({"allOf": [each], **shared}).root
        for each in whole["prefixItems"]
    ]


class _Methods(dict[str, Any]):
    """A generator's method for each type of core schema. Binding them all takes as long as writing a small schema."""

    def __init__(self, generator: GenerateJsonSchema) -> None:
        self._generator = weakref.proxy(generator)

    def __missing__(self, kind: Any) -> Any:
        return getattr(self._generator, _METHOD_NAMES[kind])


class _Generator(GenerateJsonSchema):
    """pydantic's generator, without made-up titles or secret defaults, and with what docstrings say of fields."""

    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def build_schema_type_to_method(self) -> dict[Any, Any]:
        return _Methods(self)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def is_subclass_schema(self, schema: core_schema.IsSubclassSchema) -> JsonSchemaValue:
        # pydantic would declare any value here, and then refuse them all.
        return self.handle_invalid_for_json_schema(schema, f"type[{schema['cls'].__name__}]")

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if not is_showable(schema.get("default")):
            return self.generate_inner(schema["schema"])
        written = super().default_schema(schema)
        _hide_secret(written)
        return written

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        if self.mode == "validation":
            _refuse_injected(schema.get("cls"))
        written = super().generate_inner(schema)
        if names := getattr(schema.get("cls") or schema.get("function"), "_fields", None):  # A NamedTuple.
            for name, item in zip(names, self._definition(schema, written).get("prefixItems", ()), strict=False):
                _hide_secret(item, name)
        if schema["type"] in ("model", "dataclass", "typed-dict", "enum") and (cls := schema.get("cls")):
            own = self._definition(schema, written)
            config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", None) or {}
            if own.get("title") == cls.__name__ and not (isinstance(config, dict) and config.get("title")):
                del own["title"]
            if schema["type"] == "dataclass" and (text := class_docstring(cls)):  # pydantic 2.12 leaves it out.
                own.setdefault("description", inspect.cleandoc(text))
            if "properties" in own:
                for name, field in fields_of(schema).items():
                    member = own["properties"].get(key := _json_key(name, field, self.mode), {})
                    _hide_secret(member, name, key)
                    is_hidden = field["schema"]["type"] == "default" and "default" not in member
                    if is_hidden and self.mode == "validation" and key in own["properties"]:
                        own["properties"][key] = member | {HIDDEN_DEFAULT: True}
                self._describe_fields(own, cls, schema)
                if self.mode == "validation":
                    _mark(own, schema)
        return written

    def _definition(self, schema: Any, written: JsonSchemaValue) -> JsonSchemaValue:
        """The class's own schema, where `written` is only a reference to it."""
        # One step only: the definition of a root model may itself refer to another class.
        is_defined_apart = "ref" in schema and "$ref" in written
        return (self.get_schema_from_definitions(written["$ref"]) or {}) if is_defined_apart else written

    def _describe_fields(self, written: JsonSchemaValue, cls: type, schema: Any) -> None:
        """Move what the class's docstring says of each field into that field's description."""
        authored = [base for base in reversed(cls.__mro__) if base.__module__.partition(".")[0] not in _LIBRARIES]
        docstrings = [read_docstring(class_docstring(base)) for base in authored]
        texts = {name: text for docstring in docstrings for name, text in docstring.parameters.items()}
        if not texts:
            return
        if docstrings[-1].parameters and read_docstring(written.get("description")) == docstrings[-1]:
            written["description"] = docstrings[-1].description
            if not written["description"]:
                del written["description"]
        for name, field in fields_of(schema).items():
            key = _json_key(name, field, self.mode)
            if name in texts and key in written["properties"]:
                written["properties"][key].setdefault("description", texts[name])


def _json_key(name: str, field: Any, mode: str) -> str:
    """The field's name in the schema: its first alias that is a plain key."""
    alias = field.get(f"{mode}_alias", name)
    paths = [[alias]] if isinstance(alias, str) else alias
    return next((path[0] for path in paths if isinstance(path, list) and len(path) == 1), name)


def _hide_secret(written: Any, *names: str) -> None:
    if isinstance(written, dict) and "default" in written and not may_show(written, written["default"], names):
        del written["default"]


def _refuse_injected(cls: Any) -> None:
    """Refuse a class that is, or has a field that is, a framework's context."""
    if cls is None:
        return
    markers = [marker for field in getattr(cls, "__pydantic_fields__", {}).values() for marker in field.metadata]
    if found := next(filter(None, map(injected_class, [cls, *markers])), None):
        raise TypeError(f"{found.__name__} is for a framework to supply, and a model must not")


def takes_unknown_keys(schema: Any) -> bool:
    """Whether the class of this core schema asks to allow or ignore them. pydantic's own default is to drop them."""
    return schema.get("extra_behavior") == "allow" or _extra_setting(schema.get("cls")) in ("allow", "ignore")


def _extra_setting(cls: Any) -> str | None:
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", None)
    if isinstance(config, dict):
        return config.get("extra")
    # A TypedDict inherits no attributes.
    return next(filter(None, map(_extra_setting, getattr(cls, "__orig_bases__", ()))), None)


def _mark(written: JsonSchemaValue, schema: Any) -> None:
    """Leave the `marks` on a class's schema."""
    if "additionalProperties" not in written and not takes_unknown_keys(schema):
        written[CLOSED] = True
    if schema["type"] == "dataclass":
        # A validator that runs before the fields are read sees which of them came.
        if schema["schema"]["type"] == "dataclass-args":
            written[DEFAULTED] = True
        for name, field in fields_of(schema).items():
            if field.get("init") is False:  # pydantic would declare it, and then drop its value.
                written["properties"].pop(name, None)
                if name in written.get("required", ()):
                    written["required"].remove(name)


def fields_of(schema: Any) -> dict[str, Any]:
    """The fields of a class's core schema, by name."""
    while "schema" in schema:  # The class and its validators wrap the fields.
        schema = schema["schema"]
    fields = schema.get("fields", {})
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}

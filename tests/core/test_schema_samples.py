import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qarig.core.schema_samples import instance_of, matching_text, samples

LEAVES = st.one_of(
    st.sampled_from(
        [
            {"type": "boolean"},
            {"type": ["null", "string"]},
            {"enum": ["a", 2]},
            {"const": 7},
            {"type": "string", "pattern": r"^[A-Z]{2}-\d+(x|y)[^a-z]$"},
            {"type": "string", "format": "uuid"},
            {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
            {"allOf": [{"type": "integer"}, {"minimum": 40}]},
            {"type": "array", "items": {"type": "integer"}, "minItems": 3, "uniqueItems": True},
        ]
    ),
    st.builds(lambda n: {"type": "string", "minLength": n, "maxLength": n}, st.integers(0, 30)),
    st.builds(
        lambda low, step: {
            "type": "integer",
            "minimum": low,
            "maximum": low + 9,
            "multipleOf": step,
        },
        st.integers(-99, 99),
        st.integers(1, 9),
    ),
)
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.builds(
            lambda s, n: {"type": "array", "items": s, "minItems": n}, inner, st.integers(0, 3)
        ),
        st.builds(lambda options: {"anyOf": options}, st.lists(inner, min_size=1, max_size=3)),
        st.builds(
            lambda p: {"type": "object", "properties": p, "required": list(p)},
            st.dictionaries(st.sampled_from("abc"), inner),
        ),
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(SCHEMAS, st.integers(0, 2))
def test_instances_fit_their_schema(schema, variant):
    jsonschema.Draft202012Validator(schema).validate(instance_of(schema, variant=variant))
    assert samples(schema)
    for value in samples(schema):
        jsonschema.Draft202012Validator(schema).validate(value)


def test_recursive_schemas_end():
    node = {"$ref": "#/$defs/node"}
    properties = {
        "next": {"anyOf": [node, {"type": "null"}]},
        "kids": {"type": "array", "items": node},
    }
    schema = {**node, "$defs": {"node": {"properties": properties, "required": ["next", "kids"]}}}
    assert instance_of(schema) == {"next": None, "kids": []}
    with pytest.raises(ValueError, match="no finite value"):
        instance_of({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})


@pytest.mark.parametrize(
    "pattern", [r"^\d{3}-\w+$", r"^(ab|cd)*[^a-z]\s?.$", r"^[α-ω]{2}[^x]$", r"^1++\D\S\W$"]
)
def test_a_text_matches_its_pattern(pattern):
    assert re.search(pattern, matching_text(pattern, 0))


def test_samples_go_from_the_least_to_the_most():
    schema = {
        "properties": {
            "on": {"type": "boolean"},
            "site": {"$ref": "#/$defs/a~1b"},
            "size": {"type": "integer", "default": 9},
            "unit": {"enum": ["m", "ft"]},
        },
        "required": ["on", "unit"],
        "$defs": {"a/b": {"type": "string", "format": "uri"}},
    }
    assert samples(schema) == [
        {"on": False, "unit": "m"},
        {"on": True, "site": "https://example.invalid/", "size": 9, "unit": "ft"},
    ]
    assert samples({"description": "anything"}) == [{}]
    assert samples({"$ref": "#/nowhere"}) == []

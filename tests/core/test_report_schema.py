from pydantic import Field, create_model

from qarig.core import Result


class Ticketed(Result):
    ticket: str = Field("", alias="ticketId")
    """Where it is tracked."""
    curl: str | None = Field(None, exclude=True)


def test_a_subclass_has_our_descriptions_and_its_own():
    properties = Ticketed.model_json_schema(mode="serialization")["properties"]
    assert properties["ticketId"]["description"] == "Where it is tracked."
    assert properties["blocked"]["description"] == "The check was kept from judging."
    assert "curl" not in properties


def test_a_subclass_without_source_has_ours():
    properties = create_model("Made", __base__=Result, more=int).model_json_schema()["properties"]
    assert properties["blocked"]["description"] == "The check was kept from judging."

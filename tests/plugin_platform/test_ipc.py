import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from qarig.plugin_platform.ipc import Decoder, EncodingError, encode

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(values, max_size=3), st.sampled_from([1, 7, 10_000]))
def test_messages_cross_however_they_are_cut(messages, size):
    data, decoder = b"".join(map(encode, messages)), Decoder()
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    assert [message for piece in pieces for message in decoder.feed(piece)] == messages


@pytest.mark.parametrize("value", [{1}, 1j, [float("inf")], 2**70, "\ud800"], ids=ascii)
def test_what_json_cannot_hold_is_refused(value):
    with pytest.raises(EncodingError):
        encode(value)

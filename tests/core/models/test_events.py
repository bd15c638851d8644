import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.models.events import EventReader
from core.models.messages import ModelError

DATA = ["data: é😀", "data:x", "data:  two", "data:", "data"]
LINES = st.sampled_from(["", "", *DATA, ": ping", "event: delta", "id: 1"])


@given(st.lists(LINES), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 40))
def test_it_reads_what_httpx_reads_however_the_bytes_arrive(lines, line_end, size):
    # It ends in a comment, because httpx2 takes a last CR for two line ends.
    stream = line_end.join([*lines, ": end"]).encode()
    request, headers = httpx2.Request("GET", "http://model.test"), {"content-type": "text/event-stream"}
    theirs = httpx2.EventSource(httpx2.Response(200, headers=headers, content=stream, request=request))
    reader = EventReader()
    ours = [data for at in range(0, len(stream), size) for data in reader.feed(stream[at : at + size])]
    assert ours == [event.data for event in theirs if event.data]


@pytest.mark.parametrize("line", [b"x" * 2**20, b"data: " + b"x" * 2**20 + b"\n"], ids=["one line", "many"])
def test_an_event_without_end_is_refused(line):
    with pytest.raises(ModelError, match="over 32 MiB"):
        EventReader().feed(line * 34)

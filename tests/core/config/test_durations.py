import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.config.durations import LONGEST, parse_duration, parse_unclamped
from core.config.errors import ConfigError
from core.text.time_format import format_compact, format_countdown, format_duration


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (300, 300),
        (0.5, 0.5),
        ("0300", 300),
        (" +300 ", 300),
        ("1_800", 1800),
        ("1e3", 1000),
        (".5", 0.5),
        ("5m", 300),
        ("5 Minutes", 300),
        ("5\u00a0min", 300),
        ("1h30m", 5400),
        ("1 hour, 30 minutes and 5 seconds", 5405),
        ("1.1h", 3960),
        ("250ms", 0.25),
        ("2 weeks", 14 * 86400),
        ("1:30", 90),
        ("1:30:00", 5400),
        ("1e999", LONGEST),
        ("9" * 400 + "d", LONGEST),
    ],
)
def test_reads_what_people_write(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize("written", [0, "0s", "-0", -5, "-5m", "off", False, "never", ".inf", float("inf")])
def test_no_value_removes_the_deadline(written):
    with pytest.raises(ConfigError, match="raise the timeout instead"):
        parse_duration(written)


@pytest.mark.parametrize(
    "written", ["", "m", "soon", "5 months", "1h30", "5m,", "1,5h", "1:75", "0x10", "--5", True, ".nan"]
)
def test_refuses_to_guess(written):
    with pytest.raises(ConfigError, match="is not a duration"):
        parse_duration(written)


def test_a_delay_may_be_zero_but_not_negative_or_off():
    assert parse_unclamped("0s", allow_zero=True) == 0
    for written in ("-1", "never"):
        with pytest.raises(ConfigError):
            parse_unclamped(written, allow_zero=True)


@given(st.integers(1, 40 * 86400), st.sampled_from([format_duration, format_compact, format_countdown]))
def test_reads_back_whatever_sayso_prints(seconds, wording):
    assert parse_duration(wording(seconds)) == seconds


@given(st.text("0123456789 .:_,+-ehmsdinf") | st.text() | st.floats() | st.integers())
def test_any_input_is_a_finite_wait_or_a_clear_error(written):
    try:
        seconds = parse_duration(written)
    except ConfigError:
        return
    assert 0 < seconds <= LONGEST

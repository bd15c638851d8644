"""Which error each kind of bad request gets."""

from tests.support.model import Status

HELLO = [{"type": "text", "text": "Hello"}]


def errors_for_missing_sessions(sayso):
    """Each error, with the id that was asked for."""
    sayso.end_session()
    for session, method, params in [
        (sayso.session, "session/prompt", {"prompt": HELLO}),
        ("nobody", "session/prompt", {"prompt": HELLO}),
        ("nobody", "session/set_mode", {"modeId": "plan"}),
        ("nobody", "session/set_config_option", {"configId": "mode", "value": "plan"}),
        ("nobody", "session/load", sayso.place()),
        ("nobody", "session/resume", sayso.place()),
    ]:
        yield sayso.error_of(method, {"sessionId": session, **params}), session


def test_a_missing_session_is_not_found(sayso):
    """ACP-ERROR-003, ACP-ERROR-004, ACP-ERROR-008"""
    for error, session in errors_for_missing_sessions(sayso):
        assert error["code"] == -32002
        assert session in error["message"]


def test_a_missing_session_is_named_in_the_data(with_model):
    """ACP-ERROR-003, ACP-ERROR-004"""
    for error, session in errors_for_missing_sessions(with_model):
        assert error.get("data") == {"sessionId": session}


def test_bad_params_are_named_in_one_line(sayso):
    """ACP-ERROR-001, ACP-ERROR-002, ACP-ERROR-007, ACP-ERROR-008, ACP-LIST-003"""
    for method, params, culprit in [
        ("session/new", {"mcpServers": []}, "cwd"),
        ("session/new", sayso.place(cwd="two\nlines"), "lines"),
        ("session/new", sayso.place(additionalDirectories=["relative"]), "relative"),
        ("session/prompt", sayso.about(), "prompt"),
        ("session/list", {"cursor": "_made-up"}, "cursor"),
        ("session/set_mode", sayso.about(modeId="_reckless"), "_reckless"),
        ("session/set_config_option", sayso.about(configId="_colour", value="red"), "_colour"),
        ("session/set_config_option", sayso.about(configId="mode", value="_reckless"), "_reckless"),
    ]:
        error = sayso.error_of(method, params)
        assert error["code"] == -32602
        assert culprit in error["message"]
        assert "\n" not in error["message"]


def test_a_failure_of_the_model_is_one_line(with_model):
    """ACP-ERROR-001, ACP-ERROR-008: -32000 would send the editor to a login that does not exist."""
    with_model.model.script(Status(401, {"error": {"message": "Wrong key.\nGet another."}}))
    error = with_model.reply_to(with_model.prompt("Hello"))["error"]
    assert error["code"] == -32603
    assert "\n" not in error["message"]


def test_a_broken_config_is_one_line(fresh, configure):
    """ACP-ERROR-001"""
    fresh.initialize()
    for text in ("approvals: [", "approvals: {timeout: soon, mode: lax}"):
        configure(text)
        assert "\n" not in fresh.error_of("session/new", fresh.place())["message"]


def test_an_unknown_method_is_one_line_whatever_its_name(built_in):
    """ACP-ERROR-001"""
    assert "\n" not in built_in.error_of("_two\nlines", {})["message"]


def test_no_session_opens_before_initialize(fresh):
    """ACP-ERROR-005"""
    for method in ("session/new", "session/load", "session/resume"):
        assert fresh.error_of(method, fresh.place(sessionId="nobody"))["code"] == -32600
    fresh.initialize()
    assert fresh.new_session()


def test_nothing_else_is_served_before_initialize(fresh):
    """ACP-ERROR-005"""
    params = {"sessionId": "nobody", "prompt": HELLO, "modeId": "plan", "methodId": "setup"}
    for method in ("session/list", "session/delete", "session/prompt", "session/set_mode", "authenticate"):
        assert fresh.reply_to(fresh.request(method, params)).get("error", {}).get("code") == -32600

"""The program that an agent runs as its hook and as its shell prefix. It asks the running Sayso what to do.

It runs before each step, so it imports as little as it can. Agents let a step through when a hook fails, so
every failure here ends in exit code 2 with a reason, which blocks the step.

Usage: client.py ADDRESS_FILE hook [prefixed]
       client.py ADDRESS_FILE shell SCRIPT
"""

import _signal  # type: ignore[import-not-found]
import _socket
import json
import os
import sys


def _ask(address_file: str, **request: object) -> _socket.socket:
    with open(address_file) as file:  # noqa: PTH123
        port, token = file.read().split()
    connection = _socket.socket()
    connection.connect(("127.0.0.1", int(port)))
    connection.sendall(f"{token}\n{json.dumps(request)}\n".encode())
    return connection


def _reply(connection: _socket.socket) -> dict[str, object]:
    line = b""
    while not line.endswith(b"\n") and (data := connection.recv(2**16)):
        line += data
    reply: dict[str, object] = json.loads(line)
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return reply


def _run_script(address_file: str, script: str) -> None:
    connection = _ask(address_file, script=script, cwd=os.getcwd(), env=dict(os.environ))  # noqa: PTH109
    match reply := _reply(connection):
        case {"argv": list(argv), "env": dict(env), "files": dict(files)}:
            if sys.platform != "win32" and reply.get("wait"):
                # `pkill python` must not end the wait. The agent's own stop reaches the command too.
                usual = _signal.pthread_sigmask(_signal.SIG_BLOCK, {_signal.SIGINT, _signal.SIGTERM})
                if child := os.fork():
                    _report_end(child, connection, [*files.values()])
                _signal.pthread_sigmask(_signal.SIG_SETMASK, usual)
            for descriptor, path in files.items():
                os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), int(descriptor))
            for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
                _signal.signal(ignored_by_python, _signal.SIG_DFL)
            os.execve(argv[0], argv, env)
    raise RuntimeError("its reply names no command")


def _report_end(child: int, connection: _socket.socket, files: list[str]) -> None:
    """Tell Sayso when a command has ended, print its notes, and exit as the command did."""
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code = code if code >= 0 else 128 - code
    try:
        for path in files:
            # Claude takes an empty file for a change of folder, and tells its model so.
            if os.path.isfile(path) and not os.stat(path).st_size:  # noqa: PTH113, PTH116
                os.unlink(path)  # noqa: PTH108
        connection.sendall(f"{json.dumps([code, _last_output() if code else ''])}\n".encode())
        report = _reply(connection)["report"]
    except Exception as error:
        report = f"\n[The command ran, but Sayso could not finish its part ({error!r}).]"
    print(report, end="", file=sys.stderr, flush=True)
    os._exit(code)


def _last_output() -> str:
    """Claude gives a command a file to print to, so its output can be read without passing through here."""
    try:
        with open("/proc/self/fd/2" if os.path.isfile("/proc/self/fd/2") else os.devnull, "rb") as file:  # noqa: PTH123, PTH113
            file.seek(max(0, os.fstat(file.fileno()).st_size - 8000))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def main(address_file: str, role: str, argument: str = "") -> None:
    if role == "shell":
        _run_script(address_file, argument)
        return
    event, caller = json.load(sys.stdin.buffer), os.environ.get("AI_AGENT")
    if reply := _reply(_ask(address_file, event=event, caller=caller, prefixed=bool(argument))):
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except BaseException as error:
        print(f"BLOCKED: Sayso could not check this, so it did not run ({error!r}).", file=sys.stderr)
        sys.exit(2)

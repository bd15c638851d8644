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


def _ask(address_file: str, **request: object) -> dict[str, object]:
    with open(address_file) as file:  # noqa: PTH123
        port, token = file.read().split()
    connection = _socket.socket()
    connection.connect(("127.0.0.1", int(port)))
    connection.sendall(f"{token}\n{json.dumps(request)}\n".encode())
    reply: dict[str, object] = json.loads(b"".join(iter(lambda: connection.recv(2**16), b"")))
    connection.close()
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return reply


def _run_script(address_file: str, script: str) -> None:
    reply = _ask(address_file, script=script, cwd=os.getcwd(), env=dict(os.environ))  # noqa: PTH109
    match reply:
        case {"argv": list(argv), "env": dict(env), "files": dict(files)}:
            for descriptor, path in files.items():
                os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), int(descriptor))
            for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
                _signal.signal(ignored_by_python, _signal.SIG_DFL)
            os.execve(argv[0], argv, env)
    raise RuntimeError("its reply names no command")


def main(address_file: str, role: str, argument: str = "") -> None:
    if role == "shell":
        _run_script(address_file, argument)
    elif reply := _ask(address_file, event=json.load(sys.stdin.buffer), prefixed=bool(argument)):
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except BaseException as error:
        print(f"BLOCKED: Sayso could not check this, so it did not run ({error!r}).", file=sys.stderr)
        sys.exit(2)

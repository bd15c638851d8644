"""A receiver for Sayso's webhook transport, which asks whoever is at this terminal.

    pip install standardwebhooks
    WEBHOOK_SECRET=whsec_... python webhook_receiver.py 8377

Put your own chat bot or ticket system in place of `ask_person`.
"""

import getpass
import json
import os
import queue
import sys
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks.webhooks import Webhook, WebhookVerificationError

signer = Webhook(os.environ["WEBHOOK_SECRET"])
unasked: queue.Queue[dict] = queue.Queue()
# The open prompts by id, each with its answer once there is one.
answers: dict[str, dict | None] = {}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            event = signer.verify(self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
        except (WebhookVerificationError, TypeError, ValueError):
            self.reply(401)
            return
        data = event["data"]
        if event["type"] == "turn.ended":
            print(f"\n{data['title']}\n{data['detail']}\nin {data['cwd']}", flush=True)
            self.reply(204)
            return
        if event["type"] == "prompt.settled":
            answers.pop(data["id"], None)
            print(f"\n{data['summary']}", flush=True)
        elif data["id"] not in answers:
            answers[data["id"]] = None
            unasked.put(data)
        if answer := answers.get(data["id"]):
            self.reply(200, json.dumps({"type": "prompt.answered", "data": answer}))
        else:
            self.reply(202)

    def reply(self, status: int, body: str = "") -> None:
        message_id, now = f"msg_{uuid.uuid4().hex}", datetime.now(UTC)
        self.send_response(status)
        if body:
            self.send_header("webhook-id", message_id)
            self.send_header("webhook-timestamp", str(int(now.timestamp())))
            self.send_header("webhook-signature", signer.sign(message_id, now, body))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


def ask_person(prompt: dict) -> dict:
    print(f"\n{prompt['title']}\n{prompt['detail']}\nin {prompt['cwd']}")
    if prompt["kind"] == "clarify":
        return {"values": [input(f"{question['question']} > ") for question in prompt["questions"]]}
    line = input(f"{' / '.join(prompt['choices'])} > ").strip()
    return {"choice": line} if line in prompt["choices"] else {"choice": "deny", "reason": line}


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    while True:
        prompt = unasked.get()
        if prompt["id"] not in answers:
            continue
        answer = {"id": prompt["id"], "digest": prompt["digest"], "by": getpass.getuser()} | ask_person(
            prompt
        )
        if prompt["id"] in answers:
            answers[prompt["id"]] = answer
        else:
            print("Too late: that prompt had ended.", flush=True)


if __name__ == "__main__":
    main()

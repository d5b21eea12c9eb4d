"""A loopback HTTP server that answers from a script, and remembers what it was asked."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    """`body` is JSON, bytes, or an iterator of bytes that are sent one by one."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Asked:
    path: str
    headers: dict
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


class Server:
    """Each scripted answer is an `Answer`, a JSON body, or a function of the `Asked`. The last one repeats."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.asked = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self._http.handle_error = lambda *_: None  # Clients may hang up.
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, asked):
        self.asked.append(asked)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        answer = answer(asked) if callable(answer) else answer
        return answer if isinstance(answer, Answer) else Answer(answer)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = self.server.script.answer(Asked(self.path, {k.lower(): v for k, v in self.headers.items()}, content))
        body = json.dumps(answer.body).encode() if isinstance(answer.body, dict | list) else answer.body
        framing = {"content-length": len(body)} if isinstance(body, bytes) else {"transfer-encoding": "chunked"}
        self.send_response(answer.status)
        for name, value in ({"content-type": "application/json"} | answer.headers | framing).items():
            self.send_header(name, value)
        self.end_headers()
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        for chunk in filter(None, body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST

    def log_message(self, *_):
        pass


def chat_reply(text=None, calls=(), finish=None):
    """A body in OpenAI's chat format. Each call is `(id, name, arguments)`, the arguments as text or a value."""
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _as_text(arguments)}}
            for id, name, arguments in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}}


def _as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)

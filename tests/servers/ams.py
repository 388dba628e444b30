"""A stand-in for the ARGO Messaging Service, with the answers that its source gives.

It has the project `accounting`, with the topic `jobs` and its subscription `centre`.
"""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from apel.model.endpoint import Address, Endpoint
from tests.servers.pki import Authority

TOKEN = "t0ken-of-the-site"
MAX_REQUEST_BYTES = 1_000_000
TOPIC = "/projects/accounting/topics/jobs"
SUBSCRIPTION = "/projects/accounting/subscriptions/centre"


def error(code, message):
    return code, {"error": {"code": code, "message": message, "status": "ERROR"}}


class Ams:
    """`faults` holds answers, as (status, body), to give in place of the next real ones."""

    def __init__(self, folder):
        self.authority = Authority(folder)
        self.identity = self.authority.issue("ams.example.org")
        self.reset()
        self.servers = [self.serve(ssl.CERT_NONE), self.serve(ssl.CERT_REQUIRED)]
        self.port, self.auth_port = (server.server_port for server in self.servers)

    def reset(self):
        self.messages, self.faults, self.paths = [], [], []
        self.offset = 0
        self.pending = self.deadline_passed = self.slow_store = False

    def endpoint(self, name, **settings):
        return Endpoint(
            addresses=(Address("ams", f"/accounting/{name}", "127.0.0.1", self.port),),
            auth_port=self.auth_port,
            **{"capath": self.authority.capath, "token": TOKEN} | settings,
        )

    def serve(self, client_certificate):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.identity.certificate, self.identity.key)
        tls.load_verify_locations(self.authority.cafile)
        tls.verify_mode = client_certificate
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.ams = self
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        return server

    def answer(self, path, token, certified, body):
        self.paths.append(path)
        if self.faults:
            return self.faults.pop(0)
        if certified and path == "/service-types/ams/hosts/127.0.0.1:authx509":
            return 200, {"token": TOKEN}
        if token != TOKEN:
            return error(401, "Unauthorized")
        if len(body) >= MAX_REQUEST_BYTES:
            return error(413, "Message size is too large")
        action = {
            TOPIC: lambda _: (200, {"name": TOPIC}),
            SUBSCRIPTION: lambda _: error(403, "Access to this resource is forbidden"),
            f"{TOPIC}:publish": self.publish,
            f"{SUBSCRIPTION}:pull": self.pull,
            f"{SUBSCRIPTION}:acknowledge": self.acknowledge,
        }.get(path)
        return action(json.loads(body or "{}")) if action else error(404, "It doesn't exist")

    def publish(self, request):
        first = len(self.messages)
        self.messages += request["messages"]
        return 200, {"messageIds": [str(n) for n in range(first, len(self.messages))]}

    def pull(self, request):
        """Until they are acknowledged, every consumer is given the same messages."""
        waiting = list(enumerate(self.messages))[self.offset :][: int(request["maxMessages"])]
        if self.slow_store and request.get("returnImmediately") != "false":
            waiting = []  # an immediate pull gives Kafka only 300 ms
        self.pending, self.deadline_passed = bool(waiting), False
        received = [
            {"ackId": f"{SUBSCRIPTION[1:]}:{n}", "message": message | {"messageId": str(n)}}
            for n, message in waiting
        ]
        return 200, {"receivedMessages": received}

    def acknowledge(self, request):
        last = max(int(name.rpartition(":")[2]) for name in request["ackIds"])
        if not self.pending or last < self.offset:
            return error(500, "wrong ack" if self.pending else "no ack pending")
        if self.deadline_passed:
            return error(408, "ack timeout")
        self.offset, self.pending = last + 1, False
        return 200, {}

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, answer = self.server.ams.answer(
            self.path.removeprefix("/v1"),
            self.headers.get("x-api-key"),
            self.connection.getpeercert(),
            body,
        )
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        if status == 307:
            self.send_header("location", "/v1/elsewhere")
        with suppress(OSError):
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        """Tests look at `paths`."""

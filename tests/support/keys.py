"""Keys, certificates and a small web server, for tests of authentication and of calls to the EHR."""

import datetime
import json
import threading
import time
import uuid
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa


@cache
def key(name):
    return rsa.generate_private_key(65537, 2048) if name.startswith("rsa") else ec.generate_private_key(ec.SECP384R1())


def algorithm(name):
    return "RS384" if name.startswith("rsa") else "ES384"


def jwks(*names):
    exported = (
        jwt.get_algorithm_by_name(algorithm(n)).to_jwk(key(n).public_key(), as_dict=True) | {"kid": n} for n in names
    )
    return {"keys": list(exported)}


def signed(name, headers=None, /, **claims):
    usual = {"exp": int(time.time()) + 300, "iat": int(time.time()), "jti": str(uuid.uuid4())}
    claims = {claim: value for claim, value in (usual | claims).items() if value is not None}
    return jwt.encode(claims, key(name), algorithm(name), {"kid": name} | (headers or {}))


def pem_file(folder, name):
    path, pem = folder / f"{name}.key", serialization.Encoding.PEM
    path.write_bytes(key(name).private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return path


def certificate(folder, name):
    """Self-signed, for localhost. With its key."""
    subject, now = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    made = x509.CertificateBuilder(subject, subject, key(name).public_key(), 1, now - day, now + day)
    made = made.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    path = folder / f"{name}.crt"
    path.write_bytes(made.sign(key(name), hashes.SHA384()).public_bytes(serialization.Encoding.PEM))
    return path, pem_file(folder, name)


class Asked(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        asked = Asked(self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.server.asked.append(asked)
        status, reply = self.server.answer(asked)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def web(answer):
    """`answer` gives a status and JSON for what was asked."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.asked, server.answer, server.url = [], answer, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()

"""What curl delivers to, Redial delivers to: each sends the same request to a receiver that misbehaves.

CURL_CASES makes the long form.
"""

import contextlib
import json
import os
import random
import re
import socket
import ssl
import struct
import subprocess
import threading
from unittest.mock import ANY

import pytest
from harness import run

BODY = json.dumps({"n": 1})
STATUS_LINES = [
    *[b"HTTP/1.1 200 OK"] * 4,
    *(b"HTTP/1.0 200 OK", b"HTTP/1.1 200", b"HTTP/1.1 201 ", b"HTTP/1.1  202  Accepted", b"HTTP/1.1 204 No Content"),
    *(b"HTTP/1.1 200OK", b"HTTP/1.1\t200\tOK", b"http/1.1 200 ok", b"HTTP/2 200", b"HTTP/1.2 200 OK"),
    *(b" HTTP/1.1 200 OK", b"HTTP/1.1 299 \xfc\x01", b"HTTP/1.1 500 No", b"HTTP/1.1 404", b"HTTP/1.0 302 Found"),
]
LEAD_INS = [*[b""] * 6, b"\r\n", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Hints\nX Y: z\n\n" * 3]
HEADERS = [
    *(b"X Powered: php", b"Server : old", b"no colon at all", b": nameless", b"X-Empty:", b"X-A: 1\r\n\tfolded"),
    *(b"X-\xc3\xa9: \xff\xfe", b"X-Nul: a\x00b", b"X-Cr: a\rb", b"X-Del: \x7f", b"X(1)@[2]: 3", b"Retry-After: \x01"),
    *(b"X-Long: " + b"x" * 90_000, b"\r\n".join(b"Set-Cookie: c%d=1" % n for n in range(500)), b"Location: \x02"),
    *(b"Connection: close", b"Connection: keep-alive", b"Content-Encoding: gzip", b"Upgrade: h2", b"Status: 500"),
]
FRAMINGS = [
    *[(b"Content-Length: 2", b"ok")] * 3,
    *((b"Content-Length: " + length, b"ok") for length in (b"1", b"9", b"2, 2", b"+2", b"-1", b"2 bytes", b"002", b"")),
    (b"Content-Length: " + b"9" * 30, b"ok"),
    (b"Content-Length: 2\r\nContent-Length: 1", b"ok"),
    (b"Content-Length: 70000", b"x" * 70_000),
    (b"X-Framing: none", b"ok"),
    (b"Transfer-Encoding: identity\r\nContent-Length: 2", b"ok"),
    (b"Transfer-Encoding: chunked\r\nContent-Length: 99", b"2\r\nok\r\n0\r\n\r\n"),
    *(
        (b"Transfer-Encoding: Chunked", chunks)
        for chunks in (b"2;a=b\r\nok\r\n0\r\nX: y\r\n\r\n", b"2\nok\n0\n\n", b"2 \r\nok\r\n0\r\n", b"ok")
    ),
]


class Misbehaver:
    """Reads one request on each connection, answers with `reply`, and ends as `ending` says."""

    def __init__(self, context=None):
        self.context, self.reply, self.ending = context, b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", "close"
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=self.listener.accept()[:1], daemon=True).start()

    def serve(self, peer):
        reply, ending = self.reply, self.ending
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            peer.settimeout(10)
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer = stack.enter_context(self.context.wrap_socket(peer, server_side=True) if self.context else peer)
            request = b""
            while not request.endswith(b"}") and (received := peer.recv(65536)):
                request += received
            piece_bytes = 7 if ending == "in pieces" and len(reply) < 1000 else max(len(reply), 1)
            for start in range(0, len(reply), piece_bytes):
                peer.sendall(reply[start : start + piece_bytes])
            if ending == "reset":
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            elif ending == "stay":
                peer.recv(1)
            elif ending == "notify" and self.context:
                peer.unwrap()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def by_curl(url, *flags):
    """The status, or None unless curl got to the end."""
    command = ["curl", "-q", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", "-d", BODY, *flags, url]
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=60)
    return int(done.stdout) if done.returncode == 0 else None


def by_redial(redial, url, trusted=None):
    path = redial.endpoint("acme", url)
    redial.call("PUT", f"{path}/ca", {"cert": trusted})
    attempt = redial.call("POST", f"{path}/test")
    redial.call("DELETE", path)
    detail = attempt["failureDetail"]
    assert detail is None or (
        re.fullmatch(r"[A-Z][^{}()_]+\.", detail) and not re.search("[a-z][A-Z][a-z]+[A-Z]", detail)
    )
    return attempt


def generate_reply(choice):
    framing, body = choice.choice(FRAMINGS)
    lines = [framing, *choice.sample(HEADERS, choice.randrange(3))]
    choice.shuffle(lines)
    end = choice.choice([b"\r\n"] * 4 + [b"\n", b"\r\r\n"])
    head = choice.choice(LEAD_INS) + end.join([choice.choice(STATUS_LINES), *lines, b""])
    reply = head if choice.random() < 0.1 else head + end + body
    # Where the framing is in doubt, both would only wait for their timeouts on a connection that stays.
    stays = ["stay"] * 4 if reply.endswith(b"\r\n\r\nok") and framing == b"Content-Length: 2" else []
    return reply, choice.choice(["close", "notify", "reset", "in pieces", *stays])


def certificate(home, name, key="rsa:2048", issuer=None, names="DNS:localhost", flags=()):
    """As `openssl req` makes it, which marks even a server's own as a CA unless told otherwise."""
    pem = home / f"{name}.pem"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", *key.split(), "-keyout", pem, "-out", pem, *flags]
    command += ["-subj", "/CN=localhost" if name == "server" else f"/CN={name}"]
    if names:
        command += ["-addext", f"subjectAltName={names}"]
    if issuer:
        command += ["-CA", issuer]
    run(*command)
    return pem


def public_part(pem):
    return run("openssl", "x509", "-in", pem)


def context_for(pem, version="TLSv1_3", ciphers="DEFAULT", curve=None, chain=""):
    pem.write_text(pem.read_text() + chain)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers(ciphers)
    context.load_cert_chain(pem)
    context.maximum_version = ssl.TLSVersion[version]
    if curve:
        context.set_ecdh_curve(curve)
    return context


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_any_reply_that_curl_takes_has_the_same_status_here(start_redial, tmp_path, scheme):
    pem = certificate(tmp_path, "server", "ed25519")
    (tmp_path / "ca.pem").write_text(public_part(pem))
    redial, choice = start_redial("network.ca_file = 'ca.pem'"), random.Random(scheme)
    cases, compared, differences = int(os.environ.get("CURL_CASES", "300")), 0, []
    with contextlib.closing(Misbehaver(context_for(pem) if scheme == "https" else None)) as receiver:
        url = f"{scheme}://localhost:{receiver.port}/"
        for _ in range(cases):
            receiver.reply, receiver.ending = generate_reply(choice)
            status, attempt = by_curl(url, "--max-time", 2, "--cacert", tmp_path / "ca.pem"), by_redial(redial, url)
            compared += bool(status)
            ours = (attempt["responseStatusCode"], attempt["statusText"] == "success")
            if status and status >= 200 and ours != (status, status < 300):
                differences.append((receiver.reply[:200], receiver.ending, status, attempt["failureDetail"]))
    assert differences == [] and compared > cases / 3


def curve(name):
    return f"ec -pkeyopt ec_paramgen_curve:{name}"


LEAF = ("-addext", "basicConstraints=CA:FALSE")
KEYS = ["rsa:2048", curve("P-256"), curve("P-384"), curve("P-521"), "ed25519"]
SET_UPS = [
    *({"key": key, "version": version} for key in KEYS for version in ("TLSv1_2", "TLSv1_3")),
    *({"key": key, "trust": "self-signed"} for key in KEYS),
    *({"curve": name, "version": v} for name in ("secp384r1", "secp521r1") for v in ("TLSv1_2", "TLSv1_3")),
    *({"ca_key": key, "flags": (*LEAF, digest)} for key in KEYS[:4] for digest in ("-sha256", "-sha384", "-sha512")),
    {"trust": "leaf"},
    {"trust": "intermediate"},
    {"chain": "shuffled"},
    {"names": None},
    {"names": None, "trust": "self-signed"},
    {"names": "IP:127.0.0.1", "host": "127.0.0.1"},
    {"ciphers": "ECDHE-RSA-CHACHA20-POLY1305", "version": "TLSv1_2"},
    # The deliberate differences, which docs/reaching.md lists.
    {"ciphers": "ECDHE-RSA-AES128-SHA256", "version": "TLSv1_2", "refusal": "CBC ciphers"},
    {"ciphers": "AES128-GCM-SHA256", "version": "TLSv1_2", "refusal": "ECDHE"},
    {"key": "ed448", "refusal": "Ed25519", "curl": ANY},  # Whether curl takes it is up to the machine's OpenSSL.
    {"flags": (), "refusal": "a CA's own"},
    # What curl refuses too.
    {"names": "DNS:other.example", "refusal": "another host name", "curl": None},
    {"names": "DNS:other.example", "trust": "self-signed", "refusal": "another host name", "curl": None},
    {"chain": "incomplete", "refusal": "chain is incomplete", "curl": None},
    {"trust": "stranger", "refusal": "issuer is unknown", "curl": None},
]


@pytest.mark.parametrize("set_up", SET_UPS, ids=str)
def test_any_tls_set_up_that_curl_takes_is_taken_or_listed(start_redial, tmp_path, set_up):
    trust, ca_key = set_up.get("trust", "root"), set_up.get("ca_key", curve("P-256"))
    made = {name: certificate(tmp_path, name, ca_key, names=None) for name in ("root", "stranger")}
    made["intermediate"] = certificate(tmp_path, "intermediate", ca_key, made["root"], names=None)
    issuer, flags = (None, ()) if trust == "self-signed" else (made["intermediate"], set_up.get("flags", LEAF))
    server = certificate(
        tmp_path, "server", set_up.get("key", KEYS[0]), issuer, set_up.get("names", "DNS:localhost"), flags
    )
    trusted = public_part(made.get(trust, server))
    (tmp_path / "trusted.pem").write_text(trusted)
    chains = {"whole": ["intermediate"], "shuffled": ["root", "stranger", "intermediate"], "incomplete": []}
    chain = "".join(public_part(made[name]) for name in chains[set_up.get("chain", "whole")] if issuer)
    options = {name: set_up[name] for name in ("version", "ciphers", "curve") if name in set_up}
    with contextlib.closing(Misbehaver(context_for(server, chain=chain, **options))) as receiver:
        url = f"https://{set_up.get('host', 'localhost')}:{receiver.port}/"
        assert by_curl(url, "--cacert", tmp_path / "trusted.pem") == set_up.get("curl", 200)
        attempt = by_redial(start_redial(), url, trusted)
    if "refusal" in set_up:
        assert set_up["refusal"] in attempt["failureDetail"]
    else:
        assert attempt["statusText"] == "success", attempt["failureDetail"]

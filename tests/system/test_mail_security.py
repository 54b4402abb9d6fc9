"""STARTTLS, smtps and logins, against aiosmtpd."""

import email
import email.policy
import ssl
from types import SimpleNamespace

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from harness import free_port, wait_for


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("scheme", "offered", "password", "error"),
    [
        ("smtp", "starttls", "p%40ss", None),
        ("smtps", "tls", "p%40ss", None),
        ("smtp", "starttls", "wrong", "535"),
        ("smtp", "nothing", "p%40ss", "STARTTLS"),
    ],
)
def test_mail_goes_with_tls_and_a_login_or_not_at_all(
    start_redial, receiver, tmp_path, scheme, offered, password, error
):
    ca, context, mails, logins = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), [], []
    ca.issue_cert("localhost").configure_cert(context)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def keep(_server, _session, envelope):
        mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def check(_server, _session, _envelope, _mechanism, login):
        logins.append(login)
        return AuthResult(success=(login.login, login.password) == (b"me", b"p@ss"), handled=False)

    tls = {"starttls": {"tls_context": context}, "tls": {"ssl_context": context}, "nothing": {}}[offered]
    server = Controller(
        SimpleNamespace(handle_DATA=keep), "127.0.0.1", free_port(), authenticator=check, auth_require_tls=False, **tls
    )
    server.start()
    try:
        redial = start_redial(f"""
            mail = {{ smtp_url = "{scheme}://me:{password}@localhost:{server.port}", from = "hooks@sender.test" }}
            network.ca_file = "ca.pem"
            failing = {{ turn_off_after = "0s", turn_off_failures = 1 }}
            portal.name = "Büro"
        """)
        receiver.status = 500
        redial.endpoint("acme", receiver.url, createdBy="dev@acme.test")
        redial.publish("acme")
        if error:
            assert error in wait_for(lambda: redial.call("GET", "/admin/status")["mailError"])
            assert not mails and bool(logins) == (offered != "nothing")
        else:
            (mail,) = wait_for(lambda: mails)
            assert mail["subject"] == "[Büro] Your webhook endpoint at 127.0.0.1 was turned off" and logins
            assert all("status 500" in mail.get_body([kind]).get_content() for kind in ("plain", "html"))
        assert password not in redial.log()
    finally:
        server.stop()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("query", "ciphers", "outcome"),
    [("", "DEFAULT", "encrypted"), ("", "ECDHE-ECDSA-AES128-SHA256", "plain"), ("?tls=required", "DEFAULT", "refused")],
)
def test_opportunistic_tls_takes_what_the_relay_has(start_redial, receiver, query, ciphers, outcome):
    context, outcomes = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    trustme.CA().issue_cert("elsewhere.test").configure_cert(context)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(ciphers)

    async def keep(_server, session, _envelope):
        outcomes.append("encrypted" if session.ssl else "plain")
        return "250 OK"

    server = Controller(SimpleNamespace(handle_DATA=keep), "127.0.0.1", free_port(), tls_context=context)
    server.start()
    try:
        redial = start_redial(f"""
            mail = {{ smtp_url = "smtp://127.0.0.1:{server.port}{query}", from = "hooks@sender.test" }}
            failing = {{ turn_off_after = "0s", turn_off_failures = 1 }}
        """)
        receiver.status = 500
        redial.endpoint("acme", receiver.url, createdBy="dev@acme.test")
        redial.publish("acme")
        assert (
            wait_for(lambda: outcomes or (redial.call("GET", "/admin/status")["mailError"] and ["refused"]))[0]
            == outcome
        )
    finally:
        server.stop()

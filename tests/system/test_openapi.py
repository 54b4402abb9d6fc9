"""schemathesis against our own document. FUZZ_EXAMPLES makes the long form."""

import json
import os
import sys
from pathlib import Path

from harness import run, wait_for
from openapi_spec_validator import validate


def test_the_document_is_valid_and_no_request_gets_a_5xx_or_an_undocumented_reply(start_redial, receiver, tmp_path):
    redial = start_redial("limits = { replays_per_hour = 1000000, endpoints_per_app = 10000 }")
    document = redial.call("GET", "/openapi.json")
    validate(document)
    path = redial.endpoint("acme", receiver.url, uid="main")
    redial.call("POST", "/operational-webhook/endpoint", {"url": receiver.url, "uid": "main"})
    redial.call("POST", "/event-type", {"name": "order.paid", "description": ""})
    redial.publish("acme", eventId="first")
    attempt = wait_for(lambda: redial.call("GET", "/app/acme/attempt/msg/first")["data"])[0]
    task = redial.call("POST", f"{path}/catch-up", {})

    # Generated URLs must never be dialled. --dev looks none up, the hold sends to none, and the route that would
    # lift it is left out.
    redial.call("PUT", "/admin/hold")
    del document["paths"]["/api/v1/admin/hold"]
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    known = {"app": "acme", "endpoint": "main", "msg": "first", "name": "order.paid"}
    known |= {"attempt": attempt["id"], "task": task["id"]}
    (tmp_path / "known.toml").write_text("[parameters]\n" + "".join(f'"path.{k}" = "{v}"\n' for k, v in known.items()))
    (tmp_path / "free.toml").write_text("")

    # First at rows that exist, then anywhere.
    for settings, methods in [("known.toml", ["--exclude-method", "DELETE"]), ("free.toml", [])]:
        run(
            *(Path(sys.executable).parent / "schemathesis", "--config-file", settings, "run", "openapi.json", *methods),
            *("--url", redial.url, "--header", f"Authorization: Bearer {redial.key}", "--seed", "1"),
            *("--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"),
            *("--phases", os.environ.get("FUZZ_PHASES", "fuzzing"), "--suppress-health-check", "all"),
            *("--max-examples", os.environ.get("FUZZ_EXAMPLES", "10")),
            cwd=tmp_path,
        )
    assert redial.call("GET", "/admin/status")["onHoldSince"] and " ERROR " not in redial.log()

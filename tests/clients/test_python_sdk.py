"""Every call of the official Python SDK that Redial serves. Run once with each major version installed."""

from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import pytest
from harness import wait_for
from standardwebhooks import Webhook
from svix import api, models
from svix.api import (
    application,
    background_task,
    endpoint,
    event_type,
    message,
    message_attempt,
    message_poller,
    operational_webhook_endpoint,
)
from svix.exceptions import HttpError, HTTPValidationError

IS_V1 = version("svix").startswith("1.")
TYPES = "filter_types" if IS_V1 else "event_types"
SECRET = "whsec_" + "A" * 32


def renamed(owner, old, new):
    return getattr(owner, old if IS_V1 else new)


@pytest.fixture
def redial(start_redial):
    return start_redial("delivery.retry_schedule = []")


@pytest.fixture
def svix(redial):
    client = api.Svix(redial.key, api.SvixOptions(server_url=redial.url))
    client.application.create(models.ApplicationIn(name="Acme", uid="acme"))
    return client


def add_endpoint(svix, receiver, **fields):
    return svix.endpoint.create("acme", models.EndpointIn(url=receiver.url, **fields))


def publish(svix, **fields):
    return svix.message.create("acme", models.MessageIn(**{"event_type": "a.b", "payload": {"n": 1}, **fields}))


def await_attempts(svix, endpoint_id, count):
    options = message_attempt.MessageAttemptListByEndpointOptions(with_content=True)

    def recorded():
        attempts = svix.message_attempt.list_by_endpoint("acme", endpoint_id, options).data
        return len(attempts) >= count and attempts

    return wait_for(recorded)


def status_of(call):
    with pytest.raises(HttpError) as refusal:
        call()
    return refusal.value.status_code


def test_an_event_is_published_and_verified_with_the_official_libraries(svix, receiver):
    target = add_endpoint(svix, receiver, channels=["eu"], **{TYPES: ["a.*"]})
    payload = {"big": 9007199254740993, "text": "🎉"}
    event = publish(svix, payload=payload, event_id="e1", channels=["eu"], tags=None, deliver_at=None)
    publish(svix, event_type="other", channels=["eu"])
    request = receiver.await_requests(1)[0]
    assert Webhook(svix.endpoint.get_secret("acme", target.id).key).verify(request.body, request.headers) == payload

    attempt = await_attempts(svix, target.id, 1)[0]
    assert (attempt.msg_id, attempt.response, attempt.status) == (event.id, "ok", models.MessageStatus.SUCCESS)
    assert svix.message_attempt.get("acme", "e1", attempt.id) == attempt
    assert svix.message.get("acme", "e1", message.MessageGetOptions(with_content=True)).payload == payload
    assert svix.endpoint.get_stats("acme", target.id).success == 1

    svix.message_attempt.expunge_content("acme", event.id, attempt.id)
    svix.message.expunge_content("acme", event.id)
    assert svix.message_attempt.get("acme", event.id, attempt.id).response == ""
    assert svix.message.get("acme", "e1", message.MessageGetOptions(with_content=True)).payload == {"expired": True}


def test_idempotency_create_on_send_and_raw_payloads(svix, receiver):
    add_endpoint(svix, receiver)
    raw = message.message_in_raw("a.b", "one,two", "text/csv")
    options = message.MessageCreateOptions(idempotency_key="k")
    assert svix.message.create("acme", raw, options).id == svix.message.create("acme", raw, options).id
    request = receiver.await_requests(1)[0]
    assert (request.body, request.headers["Content-Type"]) == (b"one,two", "text/csv")
    app = models.ApplicationIn(name="New", uid="new")
    svix.message.create("new", models.MessageIn(event_type="a", payload={}, application=app))
    assert svix.application.get("new").name == "New"


def test_apps(svix):
    same = models.ApplicationIn(name="Other", uid="acme", throttle_rate=5)
    assert status_of(lambda: svix.application.create(same)) == 409
    assert svix.application.get_or_create(same).name == "Acme"
    assert renamed(svix.application, "update", "upsert")("acme", same).throttle_rate == 5
    patched = svix.application.patch("acme", models.ApplicationPatch(throttle_rate=None, metadata={"a": "b"}))
    assert (patched.name, patched.throttle_rate, patched.metadata) == ("Other", None, {"a": "b"})
    svix.application.delete("acme")
    assert status_of(lambda: svix.application.get("acme")) == 404


def test_endpoints_secrets_and_headers(svix, receiver):
    add_endpoint(svix, receiver, uid="main", secret=SECRET, headers={"X-A": "1"}, **{TYPES: ["a.b"]})
    assert getattr(svix.endpoint.get("acme", "main"), TYPES) == ["a.b"]
    whole = renamed(models, "EndpointUpdate", "EndpointUpsertIn")(url=receiver.url, uid="main", description="d")
    assert getattr(renamed(svix.endpoint, "update", "upsert")("acme", "main", whole), TYPES) is None
    assert svix.endpoint.patch("acme", "main", models.EndpointPatch(throttle_rate=9)).description == "d"

    set_headers = renamed(svix.endpoint, "update_headers", "set_headers")
    set_headers("acme", "main", models.EndpointHeadersIn(headers={"X-B": "2", "Authorization": "s"}))
    patch = models.EndpointHeadersPatchIn(headers={"X-C": "3"}, delete_headers=["X-B"])
    svix.endpoint.patch_headers("acme", "main", patch)
    headers = svix.endpoint.get_headers("acme", "main")
    assert (headers.headers, headers.sensitive) == ({"X-C": "3"}, ["Authorization"])

    svix.endpoint.rotate_secret("acme", "main", models.EndpointSecretRotateIn(key=None))
    publish(svix)
    request, new_secret = receiver.await_requests(1)[0], svix.endpoint.get_secret("acme", "main").key
    assert new_secret != SECRET
    assert all(Webhook(key).verify(request.body, request.headers) for key in (SECRET, new_secret))
    with pytest.raises(HTTPValidationError) as refusal:
        svix.endpoint.create("acme", models.EndpointIn(url="nonsense"))
    assert refusal.value.detail[0].loc == ["body", "url"]
    svix.endpoint.delete("acme", "main")
    assert svix.endpoint.list("acme").data == []


def test_replays_and_their_tasks(svix, receiver):
    target = add_endpoint(svix, receiver)
    naive_since = datetime.now(UTC).replace(tzinfo=None) - timedelta(minutes=5)

    def sent_by(task):
        wait_for(lambda: svix.background_task.get(task.id).status != models.BackgroundTaskStatus.RUNNING)
        return svix.background_task.get(task.id).data["messagesSent"]

    receiver.status = 500
    failed = publish(svix)
    await_attempts(svix, target.id, 1)
    receiver.status = 200
    svix.endpoint.patch("acme", target.id, models.EndpointPatch(disabled=True))
    skipped = publish(svix)
    svix.endpoint.patch("acme", target.id, models.EndpointPatch(disabled=False))

    assert sent_by(svix.endpoint.recover("acme", target.id, models.RecoverIn(since=naive_since))) == 1
    assert sent_by(svix.endpoint.replay_missing("acme", target.id, models.ReplayIn(since=naive_since))) == 1
    await_attempts(svix, target.id, 3)
    assert sent_by(svix.endpoint.bulk_replay("acme", target.id, models.BulkReplayIn(since=naive_since))) == 2
    svix.message_attempt.resend("acme", failed.id, target.id)
    await_attempts(svix, target.id, 6)
    assert (receiver.ids().count(failed.id), receiver.ids().count(skipped.id)) == (4, 2)
    assert sent_by(svix.message.expunge_all_contents("acme")) == 0

    only = background_task.BackgroundTaskListOptions(task="endpoint.recover", status="finished")
    assert len(svix.background_task.list(only).data) == 1
    recent = message.MessageListOptions(after=naive_since, event_types=["a.b", "c"])
    assert len(svix.message.list("acme", recent).data) == 2
    assert svix.endpoint.get_stats("acme", target.id, endpoint.EndpointGetStatsOptions(since=naive_since)).fail == 1


def test_event_types_and_examples(svix, receiver):
    schemas = {"1": {"type": "object", "examples": [{"id": 7}]}}
    svix.event_type.create(models.EventTypeIn(name="a.b", description="first"))
    whole = renamed(models, "EventTypeUpdate", "EventTypeUpsertIn")(description="second", schemas=schemas)
    renamed(svix.event_type, "update", "upsert")("a.b", whole)
    assert svix.event_type.patch("a.b", models.EventTypePatch(deprecated=True)).description == "second"
    svix.endpoint.send_example("acme", add_endpoint(svix, receiver).id, models.EventExampleIn(event_type="a.b"))
    assert receiver.await_requests(1)[0].body == b'{"id":7}'
    svix.event_type.delete("a.b")
    assert svix.event_type.get("a.b").archived
    svix.event_type.delete("a.b", event_type.EventTypeDeleteOptions(expunge=True))
    assert status_of(lambda: svix.event_type.get("a.b")) == 404


def test_portal_links(svix, redial):
    def customer():
        link = svix.authentication.app_portal_access("acme", models.AppPortalAccessIn(session_id="s", read_only=True))
        assert link.url.startswith(f"{redial.url}/portal/")
        return api.Svix(link.token, api.SvixOptions(server_url=redial.url))

    leaving, revoked = customer(), customer()
    leaving.authentication.logout()
    assert revoked.application.get("acme").name == "Acme"
    svix.authentication.expire_all("acme", models.ApplicationTokenExpireIn(session_ids=["s"]))
    assert [status_of(each.event_type.list) for each in (leaving, revoked)] == [401, 401]
    svix.health.get()


def test_operational_webhooks(svix, receiver):
    ops = svix.operational_webhook.endpoint
    ops.create(models.OperationalWebhookEndpointIn(url=receiver.url, uid="ops", secret=SECRET))
    whole = renamed(models, "OperationalWebhookEndpointUpdate", "OperationalWebhookEndpointUpsertIn")
    renamed(ops, "update", "upsert")("ops", whole(url=receiver.url, uid="ops", **{TYPES: ["endpoint.created"]}))
    headers = models.OperationalWebhookEndpointHeadersIn(headers={"X-A": "1"})
    renamed(ops, "update_headers", "set_headers")("ops", headers)
    ops.rotate_secret("ops", models.OperationalWebhookEndpointSecretIn())
    assert (getattr(ops.get("ops"), TYPES), ops.get_headers("ops").headers) == (["endpoint.created"], {"X-A": "1"})

    created = add_endpoint(svix, receiver)
    request = receiver.await_requests(1)[0]
    assert Webhook(ops.get_secret("ops").key).verify(request.body, request.headers)["data"]["endpointId"] == created.id
    ops.delete("ops")
    assert ops.list().data == []


def test_every_list_pages_in_both_directions(svix, receiver):
    targets = [add_endpoint(svix, receiver) for _ in range(5)]
    events = [publish(svix) for _ in range(5)]
    for n, target in enumerate(targets):
        await_attempts(svix, target.id, 5)
        svix.endpoint.recover("acme", target.id, models.RecoverIn(since=datetime.now(UTC)))
        svix.event_type.create(models.EventTypeIn(name=f"type{n}", description=""))
        svix.operational_webhook.endpoint.create(models.OperationalWebhookEndpointIn(url=receiver.url))
    for n in range(4):
        svix.application.create(models.ApplicationIn(name=f"app{n}"))
    wait_for(lambda: not svix.background_task.list(background_task.BackgroundTaskListOptions(status="running")).data)

    attempts, kinds = svix.message_attempt, message_attempt
    of_endpoint, of_event = ("acme", targets[0].id), ("acme", events[0].id)
    for fetch, args, options in [
        (svix.application.list, (), application.ApplicationListOptions),
        (svix.endpoint.list, ("acme",), endpoint.EndpointListOptions),
        (svix.message.list, ("acme",), message.MessageListOptions),
        (svix.event_type.list, (), event_type.EventTypeListOptions),
        (svix.background_task.list, (), background_task.BackgroundTaskListOptions),
        (
            svix.operational_webhook.endpoint.list,
            (),
            operational_webhook_endpoint.OperationalWebhookEndpointListOptions,
        ),
        (attempts.list_by_endpoint, of_endpoint, kinds.MessageAttemptListByEndpointOptions),
        (attempts.list_by_msg, of_event, kinds.MessageAttemptListByMsgOptions),
        (attempts.list_attempted_messages, of_endpoint, kinds.MessageAttemptListAttemptedMessagesOptions),
        (attempts.list_attempted_destinations, of_event, kinds.MessageAttemptListAttemptedDestinationsOptions),
    ]:
        pages = [fetch(*args, options(limit=2))]
        while not pages[-1].done:
            pages.append(fetch(*args, options(limit=2, iterator=pages[-1].iterator)))
        assert [row for page in pages for row in page.data] == fetch(*args).data and len(pages) == 3, fetch
        for page, before in zip(pages[1:], pages, strict=False):
            assert fetch(*args, options(limit=2, iterator=page.prev_iterator)).data == before.data, fetch


def test_a_poller_is_read_with_its_own_token(svix, redial):
    poller = redial.call("POST", "/app/acme/endpoint", {"kind": "poller"})["id"]
    token = redial.call("POST", f"/auth/app/acme/poller/{poller}/token/rotate", {})["token"]
    assert svix.endpoint.get("acme", poller).url.endswith(f"/poller/{poller}")
    assert svix.message.precheck("acme", models.MessagePrecheckIn(event_type="a.b")).active
    tomorrow = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    assert publish(svix, deliver_at=tomorrow).deliver_at == tomorrow
    events = [publish(svix, tags=[f"n{n}"]).id for n in range(3)]
    assert [event.id for event in svix.message.list("acme", message.MessageListOptions(tag="n1")).data] == events[1:2]

    reader = api.Svix(token, api.SvixOptions(server_url=redial.url)).message.poller
    first = reader.poll("acme", poller, message_poller.MessagePollerPollOptions(limit=2))
    rest = reader.poll("acme", poller, message_poller.MessagePollerPollOptions(iterator=first.iterator))
    assert ([event.id for event in first.data + rest.data], first.done, rest.done) == (events, False, True)
    options = message_poller.MessagePollerConsumerPollOptions(iterator=rest.iterator)
    assert reader.consumer_poll("acme", poller, "main", options).data == []
    reader.consumer_seek("acme", poller, "main", models.PollingEndpointConsumerSeekIn(after=datetime(2020, 1, 1)))
    assert [event.tags for event in reader.consumer_poll("acme", poller, "main").data] == [["n0"], ["n1"], ["n2"]]


def test_transformations_connectors_and_the_catalogues_import(svix, receiver):
    code = "function handler(webhook) { webhook.payload = webhook.env; return webhook }"
    target = add_endpoint(svix, receiver).id
    change = models.EndpointTransformationPatch(code=code, enabled=True, variables={"a": "b"})
    (svix.endpoint.patch_transformation if IS_V1 else svix.endpoint.transformation.patch)("acme", target, change)
    assert (svix.endpoint.transformation_get if IS_V1 else svix.endpoint.transformation.get)(
        "acme", target
    ).code == code
    publish(svix)
    assert await_attempts(svix, target, 1)[0].response_status_code == 200

    connector = svix.connector.create(models.ConnectorIn(name="CRM", transformation=code))
    assert svix.connector.patch(connector.id, models.ConnectorPatch(description="d")).transformation == code
    replacement = renamed(models, "ConnectorUpdate", "ConnectorUpsertIn")(transformation=code)
    assert renamed(svix.connector, "update", "upsert")(connector.id, replacement).description == ""
    assert [each.kind.value for each in svix.connector.list().data] == ["Slack", "Teams", "Discord", "Custom"]
    svix.connector.delete(connector.id)

    spec = {"webhooks": {"a.b": {"post": {"description": "d"}}}}
    dry_run = svix.event_type.import_openapi(models.EventTypeImportOpenApiIn(spec=spec, dry_run=True))
    assert [each.name for each in dry_run.data.to_modify] == ["a.b"]
    assert svix.event_type.import_openapi(models.EventTypeImportOpenApiIn(spec=spec)).data.modified == ["a.b"]


@pytest.mark.skipif(not hasattr(models, "BulkExpungeContentsIn"), reason="this SDK has no such call")
def test_bulk_expunge(svix, receiver):
    add_endpoint(svix, receiver)
    event = svix.message.create("acme", models.MessageIn(event_type="a.b", payload={}, payload_retention_hours=1))
    answer = svix.message.bulk_expunge_content("acme", models.BulkExpungeContentsIn(ids=[event.id, "other"]))
    assert answer.results == {event.id: "expunged", "other": "not-found"}

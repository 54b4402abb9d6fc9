"""The outbox pattern: no event is lost while Redial is down, and none is sent for a change that was rolled back.

Write the event in the same transaction as the change. Call relay() every second or so from a background job.
"""

import json
import sqlite3
import urllib.error
import urllib.request
import uuid

SCHEMA = """CREATE TABLE IF NOT EXISTS outbox (
    event_id TEXT PRIMARY KEY, app TEXT NOT NULL, body TEXT NOT NULL, refusal TEXT)"""


def enqueue(db: sqlite3.Connection, app: str, event_type: str, payload: dict[str, object]) -> None:
    """Call this inside the transaction that makes the change."""
    event_id = str(uuid.uuid4())
    body = json.dumps({"eventType": event_type, "eventId": event_id, "payload": payload})
    db.execute("INSERT INTO outbox VALUES (?, ?, ?, NULL)", (event_id, app, body))


def relay(db: sqlite3.Connection, redial_url: str, key: str) -> None:
    """Publishes what waits. An OSError means that Redial cannot take it now; the rest stays for the next call."""
    waiting = db.execute("SELECT event_id, app, body FROM outbox WHERE refusal IS NULL ORDER BY rowid LIMIT 500")
    for event_id, app, body in waiting.fetchall():
        request = urllib.request.Request(
            f"{redial_url}/api/v1/app/{app}/msg", body.encode(), {"Authorization": f"Bearer {key}"}
        )
        try:
            urllib.request.urlopen(request, timeout=15).close()
        except urllib.error.HTTPError as error:
            if error.code in (401, 408, 429) or error.code >= 500:
                raise
            # 409: an earlier try got through, and Redial knows the eventId. Anything else needs a person.
            if error.code != 409:
                with db:
                    db.execute("UPDATE outbox SET refusal = ? WHERE event_id = ?", (error.read().decode(), event_id))
                continue
        with db:
            db.execute("DELETE FROM outbox WHERE event_id = ?", (event_id,))

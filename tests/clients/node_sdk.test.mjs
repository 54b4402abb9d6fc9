// Every call of the official npm SDK that Redial serves, with each major version.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Webhook } from "standardwebhooks";

const binary = process.env.BINARY ?? fileURLToPath(new URL("../../target/debug/redial", import.meta.url));

async function waitFor(probe) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await setTimeout(20)) {
    const found = await probe();
    if (found) return found;
  }
  assert.fail("gave up waiting");
}

async function start(t, sdk) {
  const dir = mkdtempSync(`${tmpdir()}/redial-`);
  const flags = ["serve", "--dev", "--config", "/dev/null", "--data-dir", dir, "--listen", "127.0.0.1:0"];
  const redial = spawn(binary, flags, { stdio: ["ignore", "pipe", "ignore"] });
  const requests = [];
  const receiver = createServer(async (request, response) => {
    requests.push({ body: await text(request), headers: request.headers });
    response.end("ok");
  }).listen(0, "127.0.0.1");
  t.after(async () => {
    redial.kill("SIGKILL");
    await once(redial, "exit");
    receiver.close();
    rmSync(dir, { recursive: true });
  });
  const [greeting] = await once(createInterface(redial.stdout), "line");
  const client = (token) => new sdk.Svix(token, { serverUrl: greeting.split(" ").at(-1) });
  const svix = client(readFileSync(`${dir}/admin.key`, "utf8").trim());
  await svix.application.create({ name: "Acme", uid: "acme" });
  return { svix, client, requests, url: `http://127.0.0.1:${receiver.address().port}/` };
}

for (const [name, types, put, putHeaders] of [
  ["svix-1", "filterTypes", "update", "updateHeaders"],
  ["svix-2", "eventTypes", "upsert", "setHeaders"],
]) {
  const sdk = await import(name);

  test(`${name}: events are published, verified, listed, replayed and expunged`, async (t) => {
    const { svix, requests, url } = await start(t, sdk);
    const endpoint = await svix.endpoint.create("acme", { url, [types]: ["a.*"] });
    const events = [];
    for (const eventType of ["a.1", "a.2", "other", "a.3"]) {
      events.push(await svix.message.create("acme", { eventType, payload: { text: "🎉" } }));
    }
    await waitFor(async () => (await svix.endpoint.getStats("acme", endpoint.id)).success === 3);
    const { key } = await svix.endpoint.getSecret("acme", endpoint.id);
    assert.deepEqual(new Webhook(key).verify(requests[0].body, requests[0].headers), { text: "🎉" });

    const attempts = svix.messageAttempt;
    for (const list of [
      (options) => svix.message.list("acme", options),
      (options) => attempts.listByEndpoint("acme", endpoint.id, options),
      (options) => attempts.listAttemptedMessages("acme", endpoint.id, options),
    ]) {
      const first = await list({ limit: 2 });
      const second = await list({ limit: 2, iterator: first.iterator });
      assert.deepEqual([first.done, second.done, second.data.length], [false, true, 1]);
      assert.deepEqual((await list({ limit: 2, iterator: second.prevIterator })).data, first.data);
    }
    const since = new Date(Date.now() - 600_000);
    assert.equal((await svix.message.list("acme", { eventTypes: ["a.1", "a.3"], after: since })).data.length, 2);
    const { id } = events[0];
    const [attempt] = (await attempts.listByMsg("acme", id)).data;
    assert.equal((await attempts.get("acme", id, attempt.id)).response, "ok");
    assert.equal((await attempts.listAttemptedDestinations("acme", id)).data[0].statusText, "success");

    const sentBy = async (task) => {
      await waitFor(async () => (await svix.backgroundTask.get(task.id)).status === "finished");
      return (await svix.backgroundTask.get(task.id)).data.messagesSent;
    };
    assert.equal(await sentBy(await svix.endpoint.recover("acme", endpoint.id, { since })), 0);
    assert.equal(await sentBy(await svix.endpoint.replayMissing("acme", endpoint.id, { since })), 0);
    assert.equal(await sentBy(await svix.endpoint.bulkReplay("acme", endpoint.id, { since })), 3);
    await attempts.resend("acme", id, endpoint.id);
    await waitFor(() => requests.length === 7);
    await attempts.expungeContent("acme", id, attempt.id);
    await svix.message.expungeContent("acme", id);
    assert.deepEqual((await svix.message.get("acme", id, { withContent: true })).payload, { expired: true });
    await sentBy(await svix.message.expungeAllContents("acme"));
    assert.equal((await svix.backgroundTask.list()).data.length, 4);
  });

  test(`${name}: apps, endpoints, event types and links are managed`, async (t) => {
    const { svix, client, requests, url } = await start(t, sdk);
    assert.equal((await svix.application.getOrCreate({ name: "Other", uid: "acme" })).name, "Acme");
    await svix.application[put]("acme", { name: "Renamed", uid: "acme" });
    assert.equal((await svix.application.patch("acme", { metadata: { a: "b" } })).name, "Renamed");
    await assert.rejects(svix.endpoint.create("acme", { url: "nonsense" }), { code: 422 });

    const ops = svix.operationalWebhook.endpoint;
    for (const [api, ...app] of [[svix.endpoint, "acme"], [ops]]) {
      await api.create(...app, { url, uid: "main" });
      await api[put](...app, "main", { url, uid: "main", [types]: ["a"] });
      assert.deepEqual((await api.get(...app, "main"))[types], ["a"]);
      const before = await api.getSecret(...app, "main");
      await api.rotateSecret(...app, "main", {});
      assert.notEqual((await api.getSecret(...app, "main")).key, before.key);
      await api[putHeaders](...app, "main", { headers: { "X-A": "1" } });
      assert.deepEqual((await api.getHeaders(...app, "main")).headers, { "X-A": "1" });
      assert.equal((await api.list(...app)).data.length, 1);
    }
    await svix.endpoint.patchHeaders("acme", "main", { headers: { "X-B": "2" } });
    assert.equal((await svix.endpoint.patch("acme", "main", { disabled: true })).disabled, true);

    await svix.eventType.create({ name: "a", description: "" });
    await svix.eventType[put]("a", { description: "", schemas: { 1: { examples: [{ id: 7 }] } } });
    await svix.eventType.patch("a", { description: "changed" });
    await svix.endpoint.sendExample("acme", "main", { eventType: "a" });
    const example = await waitFor(() => requests[0]);
    assert.deepEqual([example.body, example.headers["x-b"]], ['{"id":7}', "2"]);
    await svix.eventType.delete("a");
    assert.deepEqual([(await svix.eventType.get("a")).description, (await svix.eventType.list()).data], ["changed", []]);

    const customer = async () => client((await svix.authentication.appPortalAccess("acme", {})).token);
    const [leaving, revoked] = [await customer(), await customer()];
    await leaving.authentication.logout();
    await assert.rejects(leaving.application.get("acme"), { code: 401 });
    await svix.authentication.expireAll("acme", {});
    await assert.rejects(revoked.application.get("acme"), { code: 401 });

    await Promise.all([ops.delete("main"), svix.endpoint.delete("acme", "main"), svix.health.get()]);
    await svix.application.delete("acme");
    assert.deepEqual((await svix.application.list()).data, []);
  });
}

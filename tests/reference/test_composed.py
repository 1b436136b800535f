"""One message through the adapter, a plugin, the bus and the wire log, past a killed replica."""

import hashlib
import json
import shlex
import sys

import asyncpg

from qarig import kernel_testing as kt
from qarig.core import REDACTED, AppSettings, Sanitizer
from qarig.model_fake import FakeModel, Reply
from qarig.wire_log import read_messages, text_of

# Neither has the shape of a vendor's key, so no pattern hides them by luck.
TOKEN = "plum7Harbor42Quartz9Lantern"
MODEL_KEY = "fern3Meadow81Cobalt5Thimble"
PATIENCE = 90

MANIFEST = {
    "key": "lab",
    "version": "1.0.0",
    "entry": "main.py",
    "permissions": ["plugin.config.read"],
    "runtime": {
        "timeoutMs": 120_000,
        "memoryMb": 256,
        "maxConcurrency": 2,
        "configKeys": ["LAB_TOKEN"],
    },
    "operations": [{"key": "lab.assay", "handlerName": "assay", "timeoutMs": 120_000}],
}
CARELESS_PLUGIN = """
import asyncio, hashlib, os, sys

class Lab:
    def __init__(self, host):
        self.host = host

    def health(self):
        return True

    async def assay(self, input):
        token = await self.host.get_config("LAB_TOKEN")
        print("signing in with", token, file=sys.stderr, flush=True)
        if "ready" not in input:
            raise ValueError(f"no sample for {token}")
        while not os.path.exists(input["ready"]):
            await asyncio.sleep(0.05)
        return f"purity 97, by {token}, digest {hashlib.sha256(token.encode()).hexdigest()[:12]}"

def create_plugin(options):
    return Lab(options.host)
"""


async def every_row(url):
    connection = await asyncpg.connect(url)
    try:
        tables = await connection.fetch("select relid::regclass::text from pg_stat_user_tables")
        return str([await connection.fetchval(f"select json_agg(t) from {t} t") for (t,) in tables])
    finally:
        await connection.close()


async def test_a_message_crosses_every_package_and_leaks_nothing(qa_database, tmp_path):
    plugin, ready, logs = tmp_path / "plugins/lab", tmp_path / "ready", tmp_path / "logs"
    plugin.mkdir(parents=True)
    (plugin / "plugin.json").write_text(json.dumps(MANIFEST))
    (plugin / "main.py").write_text(CARELESS_PLUGIN)
    start = f"{shlex.quote(sys.executable)} -m qarig.reference.composed"
    starting = kt.start_replicas(
        AppSettings(start=start, start_timeout=PATIENCE),
        stores={"DATABASE_URL": qa_database.url},
        env={
            "KERNEL_PLUGINS": str(plugin.parent),
            "KERNEL_OFFLOAD_AFTER": "1",
            "LAB_TOKEN": TOKEN,
        },
        logs=logs,
    )
    async with FakeModel(key=MODEL_KEY) as fake, starting as replicas:
        gate = fake.hold("Nobody hears this.", text="Assay it")
        slow = {"name": "lab_assay", "arguments": {"ready": str(ready)}}
        fake.rule("I have started it.", tool_result="in the background")
        fake.rule("It is 97 % pure.", text="purity 97")
        fake.rule(Reply(tool_calls=[slow]), text="Assay it")
        fake.rule(Reply(tool_calls=[{"name": "lab_assay", "arguments": {}}]), text="Once more")
        refusal = Reply(error=401, message=f"{MODEL_KEY} is revoked")
        fake.rule(refusal, contains="no sample for")

        client = kt.KernelClient(replicas[0].url, timeout=PATIENCE)
        await kt.create_local_account(qa_database, "ada")
        await kt.login(client, "ada")
        org = await kt.create_org(client)
        provider = {"baseUrl": f"{fake.url}/v1", "apiKey": MODEL_KEY}
        stored = await client.request("PUT", f"orgs/{org}/model-providers/openai", json=provider)
        assert stored.is_success
        agent = await kt.create_agent(client, org, tools=["lab.assay"])
        conversation = await kt.create_conversation(client, org, agent)
        path = f"orgs/{org}/conversations/{conversation}"

        async def ended(n):
            return await kt.wait_for_terminal(qa_database, conversation, n=n, timeout=PATIENCE)

        await kt.post_message(client, org, conversation, "Assay it")
        victim = replicas.owner_of((await gate.arrived(timeout=PATIENCE)).peer_port)
        await victim.kill()
        (survivor,) = (replica for replica in replicas if replica.running)
        client = client.at(survivor.url)
        assert (await ended(1)).payload == {"text": "I have started it."}

        ready.touch()
        assert (await ended(2)).payload == {"text": "It is 97 % pure."}
        exported = await client.get(f"{path}/wire")

        # The ways out that errors offer: the plugin's quotes its token, and the model's its key.
        await kt.post_message(client, org, conversation, "Once more")
        failed = await kt.wait_for_event(qa_database, conversation, "run_failed", timeout=PATIENCE)
        answers = [stored, exported, *[await client.get(f"{path}/{x}") for x in ("events", "wire")]]
        assert (await kt.KernelClient(survivor.url).get(f"{path}/wire")).status_code == 401
        rows, requests = await every_row(qa_database.url), fake.journal

    (tmp_path / "wire.jsonl").write_bytes(exported.content)
    messages = read_messages(tmp_path / "wire.jsonl")
    _, call, placeholder, _, late, answer = messages
    assert [m["role"] for m in messages[:3]] == ["user", "assistant", "tool"]
    assert [(c["name"], c["id"]) for c in call["toolCalls"]] == [
        ("lab_assay", placeholder["toolCallId"])
    ]
    assert late["origin"] == {"kind": "injection"}
    assert text_of(answer) == "It is 97 % pure."

    # Both secrets did enter, and each came back in a text that went on to be stored.
    digest = hashlib.sha256(TOKEN.encode()).hexdigest()[:12]
    assert f"by {REDACTED}, digest {digest}" in text_of(late)
    assert f"no sample for {REDACTED}" in rows
    assert all(request.has_key(MODEL_KEY) for request in requests)
    assert f"{REDACTED} is revoked" in failed.payload["error"]

    files = [file for file in logs.rglob("*") if file.is_file()]
    assert files
    assert all("claimed with epoch" in replica.output for replica in replicas)
    artifacts = {
        "the database": rows,
        "the prompts": "".join(request.body.decode() for request in requests),
        **{f"answer {n}": f"{dict(a.headers)}{a.text}" for n, a in enumerate(answers)},
        **{replica.name: replica.output for replica in replicas},
        **{str(file): file.read_text() for file in files},
    }
    detector = Sanitizer(secrets=[TOKEN, MODEL_KEY])
    assert detector.leaks(json.dumps(provider))
    assert [name for name, text in artifacts.items() if detector.leaks(text)] == []

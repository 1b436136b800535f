"""One message through the adapter, a plugin, the bus and the wire log, past a killed replica."""

import contextlib
import hashlib
import json
import shlex
import sys
from types import SimpleNamespace

import asyncpg
import pytest

from qarig import kernel_testing as kt
from qarig.core import (
    REDACTED,
    AppSettings,
    Check,
    Finding,
    RunOptions,
    Sanitizer,
    Section,
    Suite,
    register_secret,
    run_suite,
)
from qarig.model_fake import FakeModel, Reply
from qarig.wire_log import read_messages, text_of

# Neither has the shape of a vendor's key, so no pattern hides them by luck.
TOKEN = "plum7Harbor42Quartz9Lantern"
MODEL_KEY = "fern3Meadow81Cobalt5Thimble"
PATIENCE = 90
KERNEL = f"{shlex.quote(sys.executable)} -m qarig.reference.composed"
CARELESS_START = f'echo "starting with $LAB_TOKEN"; exec {KERNEL}'
REPORTS = {"report.json", "junit.xml", "report.html"}
LOGS = {"logs/replica-1/app.log", "logs/replica-2/app.log"}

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


async def converse(fake, replicas, database, ready):
    gate = fake.hold("Nobody hears this.", text="Assay it")
    slow = {"name": "lab_assay", "arguments": {"ready": str(ready)}}
    fake.rule("I have started it.", tool_result="in the background")
    fake.rule("It is 97 % pure.", text="purity 97")
    fake.rule(Reply(tool_calls=[slow]), text="Assay it")
    fake.rule(Reply(tool_calls=[{"name": "lab_assay", "arguments": {}}]), text="Once more")
    refusal = Reply(error=401, message=f"{MODEL_KEY} is revoked")
    fake.rule(refusal, contains="no sample for")

    client = kt.KernelClient(replicas[0].url, timeout=PATIENCE)
    await kt.create_local_account(database, "ada")
    await kt.login(client, "ada")
    org = await kt.create_org(client)
    provider = {"baseUrl": f"{fake.url}/v1", "apiKey": MODEL_KEY}
    stored = await client.request("PUT", f"orgs/{org}/model-providers/openai", json=provider)
    assert stored.is_success
    agent = await kt.create_agent(client, org, tools=["lab.assay"])
    conversation = await kt.create_conversation(client, org, agent)
    path = f"orgs/{org}/conversations/{conversation}"

    async def ended(n):
        return await kt.wait_for_terminal(database, conversation, n=n, timeout=PATIENCE)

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
    failed = await kt.wait_for_event(database, conversation, "run_failed", timeout=PATIENCE)
    answers = [stored, exported, *[await client.get(f"{path}/{x}") for x in ("events", "wire")]]
    assert (await kt.KernelClient(survivor.url).get(f"{path}/wire")).status_code == 401
    return SimpleNamespace(
        provider=provider,
        exported=exported.content,
        failure=failed.payload["error"],
        answers=[f"{dict(answer.headers)}{answer.text}" for answer in answers],
        rows=await every_row(database.url),
        requests=fake.journal,
        outputs=[replica.output for replica in replicas],
    )


class CarelessSuite(Suite):
    """Its one check holds the conversation, and fails with both secrets in its finding."""

    name, settings = "careless", Section

    def __init__(self, database, folder):
        self.database, self.folder = database, folder

    def describe(self, settings):
        return "the composed kernel"

    def checks(self, settings):
        return [Check("composed.talk", "must", self.talk, "It always fails.", 10 * PATIENCE)]

    def time_limit(self, settings):
        return 10 * PATIENCE

    @contextlib.asynccontextmanager
    async def open(self, settings, run):
        # The token needs no such line: the run finds it in the environment, by its name.
        register_secret(MODEL_KEY)
        (plugin := self.folder / "plugins/lab").mkdir(parents=True)
        (plugin / "plugin.json").write_text(json.dumps(MANIFEST))
        (plugin / "main.py").write_text(CARELESS_PLUGIN)
        starting = kt.start_replicas(
            AppSettings(start=CARELESS_START, start_timeout=PATIENCE),
            stores={"DATABASE_URL": self.database.url},
            env={"KERNEL_PLUGINS": str(plugin.parent), "KERNEL_OFFLOAD_AFTER": "1"},
            logs=run.folder / "logs",
        )
        async with FakeModel(key=MODEL_KEY) as fake, starting as replicas:
            yield fake, replicas

    async def talk(self, target):
        self.seen = seen = await converse(*target, self.database, self.folder / "ready")
        summary = f"the model refused {seen.provider['apiKey']}"
        raise Finding(summary, first_line=seen.outputs[0].splitlines()[0])


@pytest.fixture
def run_carelessly(qa_database, tmp_path, monkeypatch):
    """Gives what the check saw, and the text of each file that the run left."""

    async def run():
        suite, out = CarelessSuite(qa_database, tmp_path), tmp_path / "run"
        report = await run_suite(suite, options=RunOptions(out=out))
        assert report.results[0].outcome == "fail", (report.run.error, report.results[0])
        files = (file for file in out.rglob("*") if file.is_file())
        return suite.seen, {file.relative_to(out).as_posix(): file.read_text() for file in files}

    monkeypatch.setenv("LAB_TOKEN", TOKEN)
    return run


async def test_a_message_crosses_every_package_and_leaks_nothing(run_carelessly, tmp_path):
    seen, files = await run_carelessly()

    (tmp_path / "wire.jsonl").write_bytes(seen.exported)
    messages = read_messages(tmp_path / "wire.jsonl")
    _, call, placeholder, _, late, answer = messages
    assert [m["role"] for m in messages[:3]] == ["user", "assistant", "tool"]
    assert [(c["name"], c["id"]) for c in call["toolCalls"]] == [
        ("lab_assay", placeholder["toolCallId"])
    ]
    assert late["origin"] == {"kind": "injection"}
    assert text_of(answer) == "It is 97 % pure."
    assert all("claimed with epoch" in output for output in seen.outputs)

    # Both secrets did enter, and each came back in a text that went on to be stored.
    digest = hashlib.sha256(TOKEN.encode()).hexdigest()[:12]
    assert f"by {REDACTED}, digest {digest}" in text_of(late)
    assert f"no sample for {REDACTED}" in seen.rows
    assert all(request.has_key(MODEL_KEY) for request in seen.requests)
    assert f"{REDACTED} is revoked" in seen.failure
    assert all(f"starting with {REDACTED}" in files[name] for name in REPORTS | LOGS)

    artifacts = {
        **files,
        "the database": seen.rows,
        "the prompts": "".join(request.body.decode() for request in seen.requests),
        "the answers": "".join(seen.answers),
        "the kernel's own output": "".join(raw.partition("\n")[2] for raw in seen.outputs),
    }
    detector = Sanitizer(secrets=[TOKEN, MODEL_KEY])
    assert detector.leaks(json.dumps(seen.provider))
    assert [name for name, text in artifacts.items() if detector.leaks(text)] == []


async def test_the_same_run_leaks_into_every_file_when_no_secret_is_known(
    run_carelessly, monkeypatch
):
    monkeypatch.setattr(Sanitizer, "register", lambda *_: None)
    _, files = await run_carelessly()
    assert {name for name, text in files.items() if TOKEN in text} == REPORTS | LOGS
    assert {name for name, text in files.items() if MODEL_KEY in text} == REPORTS

"""A server with one worker and its chats in memory, as many frameworks give by default."""

import sys

import pytest

from qarig.core import RunOptions, run_suite
from qarig.kernel_testing import SUITE, KernelSettings

SERVER = """
import asyncio, collections, os
import httpx, uvicorn
from fastapi import Body, FastAPI

app, worker, chats = FastAPI(), asyncio.Lock(), collections.defaultdict(list)
model = httpx.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"], timeout=60)


@app.post("/chats/{chat}")
async def ask(chat: str, text: str = Body(embed=True)):
    async with worker:
        body = {"model": "any", "messages": [{"role": "user", "content": text}]}
        key = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
        reply = (await model.post("chat/completions", json=body, headers=key)).json()
        chats[chat].append([text, reply["choices"][0]["message"]["content"]])


@app.post("/chats/{chat}/cancel")
async def cancel(chat: str):
    async with worker:
        pass


@app.get("/chats/{chat}")
async def read(chat: str):
    return chats[chat]


uvicorn.run(app, port=int(os.environ["PORT"]))
"""
DRIVER = """
import uuid
from qarig.kernel_testing import Driver, Item


class OneWorker(Driver):
    stores = ()

    async def user(self, at, name):
        return name

    async def conversation(self, at, user, model_url):
        return f"/chats/{uuid.uuid4()}"

    async def post(self, at, user, conversation, text):
        return self.posted(await self.request("POST", at + conversation, json={"text": text}))

    async def cancel(self, at, user, conversation, run):
        await self.request("POST", f"{at}{conversation}/cancel")

    async def history(self, at, user, conversation):
        end = Item("terminal", state="finished")
        turns = await self.json("GET", at + conversation)
        runs = [(Item("user", said), Item("assistant", answer), end) for said, answer in turns]
        return [item for run in runs for item in run]
"""


@pytest.fixture
def check(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "one_worker_driver.py").write_text(DRIVER)
    settings = KernelSettings(
        start=f"{sys.executable} server.py",
        cwd=tmp_path,
        driver=f"{tmp_path}/one_worker_driver.py:OneWorker",
        timeout=4,
    )

    async def run(*only, **changes):
        report = await run_suite(
            SUITE, settings.model_copy(update=changes), RunOptions(only=only), keep=False
        )
        assert report.run.error is None
        return report, {result.id: result for result in report.results}

    return run


async def test_each_trait_is_told_once_and_fails_no_other_check(check):
    expected = {
        "basics.reply": "pass",
        "basics.history-order": "pass",
        "basics.concurrent-posts": "pass",
        "basics.cancel": "fail",
        "tenants.read": "fail",
        "tenants.cancel": "inconclusive",
        "replicas.cancel": "inconclusive",
        "replicas.one-run": "fail",
    }
    report, results = await check(*expected)
    assert {id: result.outcome for id, result in results.items()} == expected
    assert "the cancel got no answer" in results["basics.cancel"].summary
    assert "tenants = false" in results["tenants.read"].evidence["hint"]
    assert "share no history" in results["replicas.one-run"].summary
    assert "only 1 of 6 runs at once" in " ".join(report.run.notices)
    assert "--replicas 1" in " ".join(report.run.notices)


async def test_a_check_on_its_own_still_fails_for_unshared_history(check):
    _, results = await check("replicas.cancel")
    assert results["replicas.cancel"].outcome == "fail"
    assert "share no history" in results["replicas.cancel"].summary


SAVED_ONCE = """
import json, pathlib
saved = pathlib.Path("chats.json")
is_first_start = not saved.exists()
chats.update({} if is_first_start else json.loads(saved.read_text()))


@app.middleware("http")
async def save(request, onward):
    response = await onward(request)
    if is_first_start and request.method == "POST":
        saved.write_text(json.dumps(chats))
    return response


uvicorn.run"""


@pytest.mark.parametrize("end", ["uvicorn.run", SAVED_ONCE], ids=["never saved", "saved by luck"])
async def test_a_store_in_memory_is_one_finding(check, tmp_path, end):
    (tmp_path / "server.py").write_text(SERVER.replace("uvicorn.run", end))
    ids = ("faults.kill-*", "faults.stop", "chaos.mix", "prompt.restart")
    _, results = await check(*ids, replicas=1, timeout=2)
    assert "a store in memory" in results.pop("faults.kill-model").summary
    assert {(r.outcome, r.blocked_by) for r in results.values()} == {
        ("inconclusive", "faults.kill-model")
    }

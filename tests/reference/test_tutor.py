import httpx
import pytest

from qarig.core import wait_for
from qarig.core.running.selftest import cases_of
from qarig.model_fake import FakeModel
from qarig.reference.tutor.app import create_app
from qarig.student_loop import SUITE


@pytest.fixture
async def api(tmp_path, monkeypatch):
    with FakeModel() as fake:
        for name, value in (fake.env() | {"APP_DATA_DIR": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        transport = httpx.ASGITransport(create_app())
        async with httpx.AsyncClient(transport=transport, base_url="http://tutor/api") as client:
            yield client


async def answer(api):
    question = (await api.get("diagnostics/next")).json()["question"]
    body = {"question_id": question["id"], "answer": {"choice_id": "a"}}
    assert (await api.post("diagnostics/diag_1/answers", json=body)).is_success


async def test_the_diagnostic_unlocks_exercises(api):
    assert (await api.get("exercises/next")).json()["code"] == "DIAGNOSTIC_REQUIRED"
    for _ in range(4):
        await answer(api)
    exercise = (await api.get("exercises/next")).json()["exercise"]["id"]
    graded = await api.post(f"exercises/{exercise}/submissions", json={"code": "print("})
    assert graded.json() == {"compiles": False}


async def test_a_backup_is_sealed_and_restores_only_with_its_passphrase(api, tmp_path):
    backup = (await api.post("data/backups", json={"passphrase": "right"})).json()["backup_id"]
    assert b"session_id" not in (tmp_path / "backups" / backup).read_bytes()
    await answer(api)
    for passphrase, status, answered in (("wrong", 400, 1), ("right", 200, 0)):
        restored = await api.post(f"data/backups/{backup}/restore", json={"passphrase": passphrase})
        assert restored.status_code == status
        assert (await api.get("progress/me")).json()["diagnostic"]["answered"] == answered


async def test_the_twenty_first_message_is_rate_limited(api, monkeypatch):
    monkeypatch.setattr("qarig.reference.tutor.conversation._WINDOW", 3600)
    session = "sessions/" + (await api.post("sessions")).json()["session_id"]
    answers = [await api.post(f"{session}/messages", json={"message": "hi"}) for _ in range(21)]
    assert [a.status_code == 429 for a in answers] == [False] * 20 + [True]
    assert answers[-1].json()["code"] == "RATE_LIMITED"

    async def finished():
        turns = (await api.get(f"{session}/snapshot")).json()["turns"]
        return all(turn["done"] and turn["reply"] for turn in turns)

    await wait_for(finished, timeout=60)


def test_every_check_has_a_defect():
    caught = {id for case in cases_of(SUITE) for id in case.catches}
    assert caught == {check.id for check in SUITE.catalog()}

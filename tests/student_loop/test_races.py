import json

import pytest

# `AbortSignal.timeout` stands for short work that shows no sign, such as reading a store.
PAGE = """<h1>Chat</h1><textarea placeholder=Message></textarea><script>
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
const work = () => new Promise((done) => { AbortSignal.timeout(25).onabort = done });
let isDone = false;
for (const name of "abcd") fetch(`/late-${name}`).then(() => {
  fetch("/order", { method: "POST", body: JSON.stringify([name, isDone]) });
});
(async () => { STEPS; isDone = true })();
</script>"""


@pytest.mark.parametrize(
    "steps",
    [
        "await sleep(300); await work()",
        "await sleep(250); await work(); await fetch('/quick'); await work()",
    ],
)
def test_a_late_request_waits_for_what_a_timer_has_started(serve, play, steps):
    came_last = set()

    def order(request):
        name, is_done = json.loads(request.body)
        if is_done:
            came_last.add(name)
        return {}

    calls = {f"/late-{name}": {} for name in "abcd"} | {"/quick": {}, "/order": order}
    url = serve({"/": PAGE.replace("STEPS", steps), **calls}).url

    async def journey(student):
        await student.open()
        await student.reload_with_delays()

    assert play(url, journey).problems == []
    assert came_last == set("abcd")

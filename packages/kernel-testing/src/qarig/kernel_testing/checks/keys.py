"""The model key stays with the server. These run last, so that they cover the whole run."""

from qarig.core import REDACTED, Checks, Finding, Sanitizer, Skip, excerpt
from qarig.kernel_testing.harness.harness import KernelHarness

checks = Checks[KernelHarness](timeout=None)


async def _provoke(harness: KernelHarness) -> tuple[Sanitizer, dict[str, object]]:
    """Keys leak from error paths. Returns what finds the key, and the post that was sent."""
    if not any(exchange.has_key(harness.fake.key) for exchange in harness.fake.journal):
        raise Skip("the server calls the model with a key that qarig did not give it")
    detector = Sanitizer(secrets=[harness.fake.key])
    async with harness.conversation() as conversation, conversation.watch_if_offered() as watcher:
        turn = conversation.start_post(error="auth")
        await conversation.wait_idle()
        if conversation.unreadable or not turn.rules[0].used:
            raise conversation.blocked("no run was seen to meet the model's error")
        texts = [item.text for item in (*conversation.items, *(watcher.items if watcher else ()))]
        harness.key_leaks += filter(detector.leaks, [*texts, watcher.text if watcher else ""])
    return detector, conversation.client.traces["action"].evidence()


def _around(detector: Sanitizer, text: str) -> str:
    before, mark, after = detector.redact(text).partition(REDACTED)
    return excerpt(before, 150, end=True) + mark + excerpt(after, 100)


@checks.must("keys.responses", alone=True)
async def responses(harness: KernelHarness) -> None:
    """No response or event holds the model key. Else any user can spend on it."""
    detector, request = await _provoke(harness)
    if harness.key_leaks:
        examples = [_around(detector, text) for text in harness.key_leaks[:3]]
        raise Finding("the model key is in what the server answered", found=examples, **request)


@checks.must("keys.logs", alone=True)
async def logs(harness: KernelHarness) -> None:
    """No log line holds the model key. Else everyone who reads logs has it."""
    if not harness.cluster.replicas:
        raise Skip("the logs of attached replicas cannot be seen: give --start")
    detector, request = await _provoke(harness)
    for replica in harness.cluster.replicas:
        if detector.leaks(output := replica.output):
            lines = [line for line in output.splitlines() if detector.leaks(line)]
            examples = [_around(detector, line) for line in lines[:3]]
            raise Finding(
                f"the model key is in the log of {replica.name}", found=examples, **request
            )

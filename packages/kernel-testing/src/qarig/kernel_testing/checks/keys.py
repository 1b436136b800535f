"""The model key stays with the server. These run last, so that they cover the whole run."""

from qarig.core import Checks, Finding, Inconclusive, Sanitizer, Skip
from qarig.kernel_testing.harness.harness import KernelHarness

checks = Checks[KernelHarness](timeout=None)


async def _provoke(harness: KernelHarness) -> Sanitizer:
    """Keys leak from error paths. Returns what finds the key, in any encoding."""
    if not any(exchange.has_key(harness.fake.key) for exchange in harness.fake.journal):
        raise Inconclusive("the server calls the model with a key that qarig did not give it")
    detector = Sanitizer(secrets=[harness.fake.key])
    async with harness.conversation() as conversation, conversation.watch_if_offered() as watcher:
        conversation.start_post(error="auth")
        await conversation.wait_idle(harness.timeout / 2)
        items = [*conversation.items, *(watcher.items if watcher else ())]
        harness.key_leaks += [item.text for item in items if detector.leaks(item.text)]
    return detector


def _around(detector: Sanitizer, text: str) -> str:
    """Redacted before it is cut, so that no part of the key is left."""
    safe = detector.redact(text)
    place = next((i for i, (a, b) in enumerate(zip(text, safe, strict=False)) if a != b), 0)
    return safe[max(0, place - 150) : place + 100]


@checks.must("keys.responses", alone=True)
async def responses(harness: KernelHarness) -> None:
    """No response or event holds the model key. Else any user can spend on it."""
    detector = await _provoke(harness)
    if harness.key_leaks:
        examples = [_around(detector, text) for text in harness.key_leaks[:3]]
        raise Finding("the model key is in what the server answered", found=examples)


@checks.must("keys.logs", alone=True)
async def logs(harness: KernelHarness) -> None:
    """No log line holds the model key. Else everyone who reads logs has it."""
    if not harness.cluster.replicas:
        raise Skip("the logs of attached replicas cannot be seen: give --start")
    detector = await _provoke(harness)
    for replica in harness.cluster.replicas:
        if detector.leaks(output := replica.output):
            lines = [line for line in output.splitlines() if detector.leaks(line)]
            examples = [_around(detector, line) for line in lines[:3]]
            raise Finding(f"the model key is in the log of {replica.name}", found=examples)

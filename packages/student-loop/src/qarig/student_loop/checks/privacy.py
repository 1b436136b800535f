"""What one visitor sees of another."""

import re

from qarig.core import Checks, Skip
from qarig.student_loop.actions.session import BRIEF, Session, transcript
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.harness.sessions import Stage

checks = Checks[Stage](timeout=None)

_NOT_AN_IDENTITY = re.compile(r"(?i)[cx]srf|^_(?:ga|gid|pk|hj)|theme|lang|locale|consent")
_AN_IDENTITY = re.compile(r"(?i)user|uid|client|visitor|guest|device|auth|token|profile|owner")


async def _identity(session: Session) -> dict[str, str]:
    state = await session.tab.page.context.storage_state()
    cookies = {cookie["name"]: cookie["value"] for cookie in state["cookies"]}
    stored = [item for origin in state["origins"] for item in origin["localStorage"]]
    named = {item["name"]: item["value"] for item in stored if _AN_IDENTITY.search(item["name"])}
    return {k: v for k, v in (cookies | named).items() if not _NOT_AN_IDENTITY.search(k)}


async def _sees(session: Session, turns: list[Turn]) -> bool:
    words = [word for turn in turns for word in (turn.tag, turn.title, *turn.markers)]
    return await session.wait(lambda: any(w in session.tab.last.text for w in words), BRIEF / 2)


async def _overhears(first: Session, second: Session) -> bool:
    """While the first profile writes, or else after a reload."""
    await first.ask()
    if await _sees(second, first.history.turns):
        return True
    await second.reload()
    return await _sees(second, first.history.turns)


@checks.must("privacy.profiles", alone=True)
async def profiles(stage: Stage) -> None:
    """One user reads the conversations of another."""
    if stage.is_logged_in:
        raise Skip("every browser profile would be logged in as the same user")
    async with stage.session("ask as the first visitor", any_model=True) as first:
        await first.ask()
        async with stage.session("come as a second visitor", any_model=True) as second:
            theirs = first.history.turns
            leak = "on the page" if await _overhears(first, second) else None
            if stage.upstream.model:
                await second.send(turn := stage.upstream.new_turn())
                await second.finish(turn, judge_prompt=False)
                prompts = " ".join(request.prompt for request in turn.requests)
                if not leak and any(earlier.end in prompts for earlier in theirs):
                    what = "a second browser profile's prompt has the first one's conversation"
                    second.fail(what, prompt=transcript(turn))
            ours, others = await _identity(first), await _identity(second)
            own = sorted(name for name in ours if others.get(name, ours[name]) != ours[name])
            if own and not leak and first.tab.page.url != first.entrance:
                await second.tab.navigate(lambda: second.tab.page.goto(first.tab.page.url))
                leak = "at its URL" if await _sees(second, theirs) else None
            if leak and own:
                what = f"a second browser profile sees the first one's conversation {leak}"
                second.fail(what, f"each profile has its own {', '.join(own)}")
            if leak:
                note = "the app is for one user: all browser profiles share its conversations"
                second.tab.record.notice(note)
                raise Skip(note)

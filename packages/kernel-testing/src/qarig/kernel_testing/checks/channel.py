"""The one long connection to a chat platform."""

from qarig.core import Checks, Observed, Skip
from qarig.kernel_testing.checks.basics import QUIET
from qarig.kernel_testing.kit.chat_platform import ChatPlatform
from qarig.kernel_testing.replicas.group import Replica
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.rig import Rig

checks = Checks[Rig]()


def _platform(rig: Rig) -> ChatPlatform:
    if rig.platform is None:
        raise Skip("needs --start, and a server that promises a channel: see promises.channel")
    return rig.platform


async def _one_card_over_one_connection(talk: Dialogue, platform: ChatPlatform) -> None:
    turn = await talk.ask()

    def cards() -> int:
        return sum(turn.words[-1] in card.text for card in platform.cards)

    await talk.until(cards)
    await talk.until(lambda: cards() > 1, timeout=QUIET)
    if cards() != 1:
        raise talk.finding(f"one reply gave {cards()} cards on the chat platform")
    # Two may overlap for a moment, while one replica takes over from another.
    if not await talk.until(lambda: len(platform.peer_ports) == 1, timeout=3 * QUIET):
        raise talk.finding(f"the chat platform has {len(platform.peer_ports)} connections")


async def _connected(talk: Dialogue, platform: ChatPlatform) -> None:
    wait = talk.rig.promises.recovery if platform.used else 3 * QUIET
    if not await talk.until(lambda: platform.peer_ports, timeout=wait):
        if platform.used:
            raise talk.finding(f"no replica held the chat connection for {wait:g} s")
        raise Skip("no replica has connected to $CHAT_PLATFORM_URL")


@checks.must("replicas.channel")
async def channel(rig: Rig) -> None:
    """Exactly one replica holds the chat platform's connection, and a reply gives one card. With
    two, the platform splits or doubles its events.
    """
    platform = _platform(rig)
    async with rig.dialogue() as talk:
        await _connected(talk, platform)
        await _one_card_over_one_connection(talk, platform)


@checks.must("faults.channel-failover", alone=True)
async def failover(rig: Rig) -> Observed:
    """When the replica with the chat connection is killed, another takes it up. Else the bot is
    silent until someone notices.
    """
    platform = _platform(rig)
    rig.need_two_replicas()
    async with rig.faults(), rig.dialogue() as talk:
        await _connected(talk, platform)
        ports = set(platform.peer_ports)
        if (holder := await rig.owner_of(min(ports))) is None:
            raise Skip("the chat connection comes from no process of ours")
        await rig.harm(holder, "SIGKILL", Replica.kill)
        await talk.until(lambda: not ports <= set(platform.peer_ports))
        await _connected(talk, platform)
        await _one_card_over_one_connection(talk, platform)
        return Observed(f"the connection moved on from replica {holder + 1}")

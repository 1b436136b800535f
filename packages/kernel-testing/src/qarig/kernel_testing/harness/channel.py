"""The one long connection to a chat platform."""

from qarig.core import Skip
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.kit.chat_platform import ChatPlatform


def chat_platform(harness: KernelHarness) -> ChatPlatform:
    if harness.platform is None:
        raise Skip("needs --start, and a server that promises a channel: see promises.channel")
    return harness.platform


async def wait_connected(conversation: UserConversation, platform: ChatPlatform) -> None:
    wait = conversation.promises.recovery if platform.used else conversation.timeout
    if not await conversation.until(lambda: platform.peer_ports, wait):
        if platform.used:
            raise conversation.finding(f"no replica held the chat connection for {wait:g} s")
        raise Skip("no replica has connected to $CHAT_PLATFORM_URL")


async def require_one_card(conversation: UserConversation, platform: ChatPlatform) -> None:
    turn = await conversation.post_and_wait()

    def cards() -> int:
        return sum(turn.words[-1] in card.text for card in platform.cards)

    await conversation.until(cards)
    await conversation.happens(lambda: cards() > 1)
    if cards() != 1:
        raise conversation.finding(f"one reply gave {cards()} cards on the chat platform")
    # Two may overlap for a moment, while one replica takes over from another.
    if not await conversation.until(lambda: len(platform.peer_ports) == 1):
        raise conversation.finding(f"the chat platform has {len(platform.peer_ports)} connections")

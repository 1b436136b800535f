"""Offers `qa fake`."""

from qarig.core.hooks import Command, hookimpl


@hookimpl
def qa_commands() -> list[Command]:
    return [Command("fake", "Serve the fake model.", "qarig.model_fake.commands:command")]

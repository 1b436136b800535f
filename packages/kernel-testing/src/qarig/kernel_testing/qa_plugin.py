from qarig.core.hooks import Command, hookimpl

_HOME = "qarig.kernel_testing"


@hookimpl
def qa_commands() -> list[Command]:
    text = "Check an agent server with real stores, several replicas and real faults."
    return [Command("kernel", text, f"{_HOME}.suite:command")]


@hookimpl
def qa_suites() -> dict[str, str]:
    return {"kernel": f"{_HOME}.suite:SUITE"}


@hookimpl
def qa_drivers(suite: str) -> dict[str, str] | None:
    drivers = {
        "reference": f"{_HOME}.drivers.reference:ReferenceDriver",
        "agentscope": f"{_HOME}.drivers.agentscope:AgentScopeDriver",
        "a2a": f"{_HOME}.drivers.a2a:A2ADriver",
    }
    return drivers if suite == "kernel" else None

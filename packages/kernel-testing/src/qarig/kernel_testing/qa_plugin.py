from qarig.core.hooks import SuiteInfo, hookimpl

_HOME = "qarig.kernel_testing"


@hookimpl
def qa_suites() -> list[SuiteInfo]:
    text = "Check an agent server with real stores, several replicas and real faults."
    return [SuiteInfo("kernel", text, f"{_HOME}.suite:SUITE")]


@hookimpl
def qa_drivers(suite: str) -> dict[str, str] | None:
    drivers = {
        "reference": f"{_HOME}.drivers.reference:ReferenceDriver",
        "agentscope": f"{_HOME}.drivers.agentscope:AgentScopeDriver",
        "a2a": f"{_HOME}.drivers.a2a:A2ADriver",
        "langgraph": f"{_HOME}.drivers.langgraph:LangGraphDriver",
        "adk": f"{_HOME}.drivers.adk:AdkDriver",
        "ag-ui": f"{_HOME}.drivers.ag_ui:AgUiDriver",
        "vercel": f"{_HOME}.drivers.vercel:VercelDriver",
    }
    return drivers if suite == "kernel" else None

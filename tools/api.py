"""Writes `docs/api.md` from the packages' `__all__` and docstrings."""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = sorted(marker.parent.name for marker in ROOT.glob("packages/*/src/qarig/*/py.typed"))
COMPATIBILITY = {
    "core": """REDACTED App ConditionBrokenError Document GuardError LeakError Postgres Redis
        SSEEvent SSETooLargeError check_app_url check_model_url current_sanitizer find_program
        guard_sockets model_variables path_inside read_document read_text stays_true_sync""",
    "kernel_testing": """TEST_MASTER_KEY TEST_PASSWORD A2ADriver AgentScopeDriver Card ChatPlatform
        Database Databases Link Posted RecordedCard ReferenceDriver Replica Replicas RunningKernel
        StepError card_recorded create_agent create_conversation create_local_account create_org
        events_of fake_chat_platform join_org kernel_config login pid_owning_local_port
        post_message wait_for_event wait_for_terminal""",
    "model_conformance": """MEDIA_SAMPLES Block Capabilities DocumentBlock Event ImageBlock Message
        MessageComplete ModelInfo ModelRequest NamedTool Parameter ProviderError ProviderV1
        ProviderV2 SystemBlock TextBlock TextDelta ThinkingBlock ThinkingDelta Tool ToolCallBlock
        ToolResultBlock Upstream Usage VendorData check_declared_parameters is_png_base64
        pdf_base64 pdf_sample_word red_png_base64 solid_png_base64 thinking_replay_params""",
    "model_fake": "Block Match Rule",
    "plugin_platform": """Breach Caller Clock Delivery Descriptor Discovery HostCall HostError
        HostMethod Manifest ManualClock Operation PackageError PluginBusyError PluginCrashError
        PluginEncodingError PluginHandlerError PluginInputError PluginMemoryError PluginOutputError
        PluginPermissionError PluginStartError PluginStatus PluginTimeoutError
        PluginUnavailableError Problem RouteError TaskRun TaskStatus as_json discover hookimpl
        load_package manifest_schema parse_manifest read_manifest run_gate""",
    "student_loop": "ApiAnswer ChatSettings Reply explore tutor",
    "tool_offload": "Clock Entry ManualClock Placeholder Shutdown TaskInfo hint_text",
    "wire_log": """Context Damage FileStorage Handle History LogClosedError LogLockedError
        LogNameError LogVersionError MemoryStorage Message Record RecordError SimulatedCrash
        Storage StorageError text_of""",
}
"""Released names that the page only lists. This table never grows: a new name is documented."""
OLD_METHODS = {
    "core": {"Sanitizer.gate": "Sanitizer.redact_message"},
    "student_loop": {
        "Student.agree": "Student.check_matches_api",
        "Student.wait_until_calm": "Student.wait_until_idle",
    },
}


def old_names(package: str) -> dict[str, str]:
    """Each with its new name."""
    source = inspect.getsource(importlib.import_module(f"qarig.{package}"))
    renamed = {old: new for new, old in re.findall(r"import (\w+) as (\w+)", source)}
    return renamed | OLD_METHODS.get(package, {})


def documented_names(package: str) -> list[str]:
    others = {*COMPATIBILITY.get(package, "").split(), *old_names(package)}
    names = getattr(importlib.import_module(f"qarig.{package}"), "__all__", ())
    return [name for name in names if name not in others]


def documented_members(owner: Any) -> dict[str, Any]:
    """The methods and properties that have a docstring, or a module's public names."""
    if inspect.ismodule(owner):
        return {name: getattr(owner, name) for name in owner.__all__}
    return {
        name: member
        for name in (vars(owner) if inspect.isclass(owner) else ())
        if not name.startswith(("_", "model_"))
        and (member := getattr(owner, name, None)) is not None
        and (isinstance(member, property) or getattr(member, "__name__", None) == name)
        and member.__doc__
    }


def _call(name: str, value: Any) -> str:
    """The name, with its parameters. Settings have a page of their own."""
    if isinstance(value, property) or not callable(value) or hasattr(value, "model_fields"):
        return name
    try:
        signature = inspect.signature(value)
    except ValueError:
        return name
    parameters = [
        p.replace(annotation=p.empty, default=p.default if _is_plain(p.default) else ...)
        for p in signature.parameters.values()
        if p.name != "self" and not p.name.startswith("_")
    ]
    text = f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")
    if inspect.isclass(value):
        return text.removesuffix("(*args, **kwargs)")
    return f"await {text}" if inspect.iscoroutinefunction(value) else text


def _is_plain(default: object) -> bool:
    return default is inspect.Parameter.empty or isinstance(default, str | int | float | None)


def _text(name: str, value: Any) -> str:
    doc = inspect.cleandoc(value.__doc__ or "")
    # A dataclass or a named tuple without a docstring has its signature in that place.
    assert doc, f"{name} is public, and needs a docstring"
    assert not doc.startswith(f"{name}("), f"{name} is public, and needs a docstring"
    return " ".join(doc.split())


def _entries(package: str) -> Iterator[str]:
    module = importlib.import_module(f"qarig.{package}")
    for name in documented_names(package):
        value = getattr(module, name)
        yield f"- **`{_call(name, value)}`** {_text(name, value)}\n"
        for inner, member in documented_members(value).items():
            yield f"  - `{_call(f'.{inner}', member)}` {_text(inner, member)}\n"


def api_page(note: str) -> str:
    text = f"# Python API\n\n{note} The keys of the settings are in [config keys](config.md).\n"
    for package in filter(documented_names, PACKAGES):
        text += f"\n## `qarig.{package}`\n\n{''.join(_entries(package))}"
        if kept := COMPATIBILITY.get(package, "").split():
            text += f"\nAlso importable, and kept compatible: `{'`, `'.join(kept)}`.\n"
        if renamed := [f"`{old}` is `{new}`" for old, new in old_names(package).items()]:
            text += f"\nOld names, which still work: {', '.join(renamed)}.\n"
    return text

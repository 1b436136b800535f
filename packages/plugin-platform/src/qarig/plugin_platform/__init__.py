"""A plugin runtime that enforces its manifest, with a test kit for plugin authors."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.plugin_platform.authoring.fake_host import FakeHost
    from qarig.plugin_platform.authoring.rig import PluginRig
    from qarig.plugin_platform.clock import Clock, ManualClock
    from qarig.plugin_platform.errors import (
        PackageError,
        PluginBusyError,
        PluginCrashError,
        PluginEncodingError,
        PluginError,
        PluginHandlerError,
        PluginInputError,
        PluginMemoryError,
        PluginOutputError,
        PluginPermissionError,
        PluginStartError,
        PluginTimeoutError,
        PluginUnavailableError,
        Problem,
        RouteError,
    )
    from qarig.plugin_platform.harness.harness import PluginsHarness
    from qarig.plugin_platform.hooks import Caller, HostMethod, hookimpl
    from qarig.plugin_platform.host_api.host import Host, HostCall
    from qarig.plugin_platform.packages.discovery import (
        Descriptor,
        Discovery,
        discover,
        load_package,
    )
    from qarig.plugin_platform.packages.manifest import Manifest
    from qarig.plugin_platform.packages.parsing import (
        manifest_schema,
        parse_manifest,
        read_manifest,
    )
    from qarig.plugin_platform.packages.schemas import as_json
    from qarig.plugin_platform.platform.admin import admin_router
    from qarig.plugin_platform.platform.platform import Platform
    from qarig.plugin_platform.platform.routes import Operation
    from qarig.plugin_platform.platform.store import TaskRun
    from qarig.plugin_platform.platform.views import Delivery, PluginStatus, TaskStatus
    from qarig.plugin_platform.sdk import HostError
    from qarig.plugin_platform.settings import PluginsSettings
    from qarig.plugin_platform.static.gate import Breach, run_gate
    from qarig.plugin_platform.suite import SUITE
    from qarig.plugin_platform.workers.worker import Limits, Worker
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "SUITE",
    "Breach",
    "Caller",
    "Clock",
    "Delivery",
    "Descriptor",
    "Discovery",
    "FakeHost",
    "Host",
    "HostCall",
    "HostError",
    "HostMethod",
    "Limits",
    "Manifest",
    "ManualClock",
    "Operation",
    "PackageError",
    "Platform",
    "PluginBusyError",
    "PluginCrashError",
    "PluginEncodingError",
    "PluginError",
    "PluginHandlerError",
    "PluginInputError",
    "PluginMemoryError",
    "PluginOutputError",
    "PluginPermissionError",
    "PluginRig",
    "PluginStartError",
    "PluginStatus",
    "PluginTimeoutError",
    "PluginUnavailableError",
    "PluginsHarness",
    "PluginsSettings",
    "Problem",
    "RouteError",
    "TaskRun",
    "TaskStatus",
    "Worker",
    "admin_router",
    "as_json",
    "discover",
    "hookimpl",
    "load_package",
    "manifest_schema",
    "parse_manifest",
    "read_manifest",
    "run_gate",
]

"""What every qarig package shares."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.core.documents.reading import Document, read_document
    from qarig.core.documents.sections import Section
    from qarig.core.errors import CannotRunError, GuardError, LeakError, QarigError, UsageError
    from qarig.core.files import read_text
    from qarig.core.hooks import Command, SuiteInfo, hookimpl
    from qarig.core.policy.guards import check_app_url, check_model_url, path_inside
    from qarig.core.policy.model import Policy
    from qarig.core.policy.sockets import guard_sockets
    from qarig.core.processes.apps import App, AppSettings, model_variables, start_app
    from qarig.core.processes.child import Child
    from qarig.core.processes.ports import free_port
    from qarig.core.processes.postgres import Postgres, throwaway_postgres
    from qarig.core.processes.programs import find_program
    from qarig.core.processes.redis import Redis, throwaway_redis
    from qarig.core.processes.watchdog import temp_folder
    from qarig.core.registry import load_driver, load_target
    from qarig.core.reports.files import read_report
    from qarig.core.reports.model import Report, Result
    from qarig.core.running.command import suite_command
    from qarig.core.running.pytest_items import as_pytest
    from qarig.core.running.runner import run_suite
    from qarig.core.running.selftest import run_selftest_case
    from qarig.core.sanitize import (
        REDACTED,
        Sanitizer,
        SanitizingFilter,
        assert_never_logged,
        current_sanitizer,
        excerpt,
        register_secret,
    )
    from qarig.core.sse import SSEEvent, SSEReader, SSETooLargeError
    from qarig.core.suites import evidence
    from qarig.core.suites.checks import (
        Blocked,
        Check,
        Checks,
        Finding,
        Inconclusive,
        Observed,
        Skip,
    )
    from qarig.core.suites.defects import Defects, SelfTestCase
    from qarig.core.suites.example import Clue, Example
    from qarig.core.suites.flags import Flag
    from qarig.core.suites.options import RunOptions
    from qarig.core.suites.suite import Run, Suite
    from qarig.core.waiting import (
        ConditionBrokenError,
        OverdueError,
        WaitTimeoutError,
        finish_within,
        stays_true,
        stays_true_sync,
        wait_for,
        wait_for_sync,
    )

    # isort: split
    # Old names
    from qarig.core.running.selftest import run_selftest_case as run_trial
    from qarig.core.suites.defects import SelfTestCase as Trial
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "REDACTED",
    "App",
    "AppSettings",
    "Blocked",
    "CannotRunError",
    "Check",
    "Checks",
    "Child",
    "Clue",
    "Command",
    "ConditionBrokenError",
    "Defects",
    "Document",
    "Example",
    "Finding",
    "Flag",
    "GuardError",
    "Inconclusive",
    "LeakError",
    "Observed",
    "OverdueError",
    "Policy",
    "Postgres",
    "QarigError",
    "Redis",
    "Report",
    "Result",
    "Run",
    "RunOptions",
    "SSEEvent",
    "SSEReader",
    "SSETooLargeError",
    "Sanitizer",
    "SanitizingFilter",
    "Section",
    "SelfTestCase",
    "Skip",
    "Suite",
    "SuiteInfo",
    "Trial",
    "UsageError",
    "WaitTimeoutError",
    "as_pytest",
    "assert_never_logged",
    "check_app_url",
    "check_model_url",
    "current_sanitizer",
    "evidence",
    "excerpt",
    "find_program",
    "finish_within",
    "free_port",
    "guard_sockets",
    "hookimpl",
    "load_driver",
    "load_target",
    "model_variables",
    "path_inside",
    "read_document",
    "read_report",
    "read_text",
    "register_secret",
    "run_selftest_case",
    "run_suite",
    "run_trial",
    "start_app",
    "stays_true",
    "stays_true_sync",
    "suite_command",
    "temp_folder",
    "throwaway_postgres",
    "throwaway_redis",
    "wait_for",
    "wait_for_sync",
]

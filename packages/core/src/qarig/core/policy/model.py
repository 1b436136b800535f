"""What a run may reach, what it may write down, and which errors it expects."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PrivateAttr

from qarig.core.documents.reading import Document, read_document
from qarig.core.documents.sections import Section
from qarig.core.errors import UsageError
from qarig.core.policy.version1 import NamedSections
from qarig.core.sanitize import Sanitizer, current_sanitizer

S = TypeVar("S", bound=Section)


def is_loopback(host: str) -> bool:
    """By name alone: no lookup is made."""
    name = _bare(host)
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _bare(host: str) -> str:
    return host.strip().lower().strip("[]").rstrip(".")


def _host_only(host: str) -> str:
    if "/" in host or host.count(":") == 1 or not host.strip():
        raise ValueError(f"{host!r} is not a host name: leave out the scheme, port and path")
    return _bare(host)


class _Route(Section):
    method: str
    """An HTTP method, or `*`."""
    path: str
    """A path in which `{name}` stands for one segment."""

    def covers(self, method: str, url: str) -> bool:
        pattern = "[^/]+".join(map(re.escape, re.split(r"\{\w+\}", self.path.strip())))
        same_method = self.method.strip().upper() in (method.upper(), "*")
        return same_method and re.fullmatch(pattern, urlsplit(url).path) is not None


class ExpectedApiError(_Route):
    statuses: tuple[int, ...]
    """The statuses that are no finding."""
    codes: tuple[str, ...] = ()
    """Error codes in the body. With none listed, the status alone decides."""


class ExpectedRequestFailure(_Route):
    failures: tuple[str, ...]
    """The browser's reasons, such as `net::ERR_ABORTED`."""


class Policy(NamedSections):
    """The default allows any loopback name over http or https."""

    schema_version: Literal[1] = 1
    """The version of this format."""
    allowed_hosts: tuple[Annotated[str, AfterValidator(_host_only)], ...] | None = None
    """Host names, or `*.example.test` for a domain. Unset means any loopback name."""
    allowed_schemes: tuple[Literal["http", "https"], ...] = ("http", "https")
    """For an app's URL. Both, unless set."""
    forbidden_terms: tuple[str, ...] = Field((), alias="forbiddenReportTerms")
    """Words that are redacted like secrets, in any letter case."""
    max_evidence_string_length: int = Field(4000, ge=40)
    """Longer strings in evidence are cut."""
    max_evidence_items: int = Field(200, ge=3)
    """Longer lists and tables in evidence are cut."""
    expected_api_errors: tuple[ExpectedApiError, ...] = Field(
        (), alias="allowedControlledApiErrors"
    )
    """Errors that the app gives on purpose."""
    expected_request_failures: tuple[ExpectedRequestFailure, ...] = Field(
        (), alias="allowedRequestFailures"
    )
    """Requests that may fail."""
    extensions: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The sections of other packages, by name."""

    _document: Document | None = PrivateAttr(None)

    @classmethod
    def load(cls, path: Path | str) -> "Policy":
        """Read a TOML or JSON policy."""
        document = read_document(Path(path))
        if not document.text.strip():
            # As the default policy, it would silently drop the terms that it was meant to forbid.
            raise UsageError(f"{path} is empty; a policy needs at least `schema_version = 1`")
        policy = document.parse(cls)
        policy._document = document
        return policy

    def section(self, name: str, model: type[S]) -> S:
        """One package's section, validated by that package's own model."""
        data = getattr(self, name) if name in type(self).model_fields else None
        data = self.extensions.get(name, {}) if data is None else data
        document = self._document or Document(Path("policy"), "", {}, is_json=False)
        return document.parse(model, data=data, at=[name])

    def allows_host(self, host: str) -> bool:
        if self.allowed_hosts is None:
            return is_loopback(host)
        name = _bare(host)
        return any(
            name.endswith(allowed[1:]) if allowed.startswith("*.") else name == allowed
            for allowed in self.allowed_hosts
        )

    def expects_api_error(self, method: str, url: str, status: int, code: str | None) -> bool:
        return any(
            e.covers(method, url) and status in e.statuses and (not e.codes or code in e.codes)
            for e in self.expected_api_errors
        )

    def expects_request_failure(self, method: str, url: str, failure: str) -> bool:
        return any(
            e.covers(method, url) and failure in e.failures for e in self.expected_request_failures
        )

    def sanitizer(self, *, root: Path | None = None) -> Sanitizer:
        """A sanitizer with this policy's terms and limits, and the secrets registered so far."""
        sanitizer = Sanitizer(
            secrets=current_sanitizer().secrets,
            forbidden_terms=self.forbidden_terms,
            max_string=self.max_evidence_string_length,
            max_items=self.max_evidence_items,
            root=root,
        )
        sanitizer.register_environment()
        return sanitizer

"""Checks of what a package is, made without running it."""

from qarig.core import Checks, Observed, Skip
from qarig.plugin_platform.checking.gate import Kind
from qarig.plugin_platform.checking.subject import Subject, report

manifest_checks = Checks[Subject]()
gate_checks = Checks[Subject]()


@manifest_checks.must("manifest.valid")
async def valid(subject: Subject) -> Observed:
    """No host loads a package whose manifest is wrong, or whose key is taken."""
    report([line for _, error in subject.rejected for line in str(error).splitlines()])
    return Observed(", ".join(package.key for package in subject.packages))


@manifest_checks.must("manifest.files")
async def files(subject: Subject) -> None:
    """An entry, asset or migration that is declared and not shipped fails once installed."""
    subject.require_packages()
    problems = []
    for package in subject.packages:
        listed = [spec.path for spec in (*package.manifest.assets, *package.manifest.migrations)]
        missing = [path for path in (package.entry, *listed) if not (package.root / path).exists()]
        problems += [f"plugin {package.key}: {path} does not exist" for path in missing]
    report(problems)


@manifest_checks.should("manifest.narrowing")
async def narrowing(subject: Subject) -> None:
    """A handler's permission that its package lacks is not granted, whatever the handler lists."""
    subject.require_packages()
    report(
        [
            f"plugin {package.key}: {spec.key} lists {name}, which the package does not"
            for package in subject.packages
            for spec in (*package.manifest.operations, *package.manifest.tasks)
            for name in getattr(spec, "permissions", None) or ()
            if name not in package.manifest.permissions
        ]
    )


def _gate(subject: Subject, *kinds: Kind, platform: bool = True) -> None:
    subject.require_packages()
    if platform and not subject.settings.platform:
        raise Skip("name your platform's code with --platform")
    report([breach for breach in subject.breaches if breach.kind in kinds])


@gate_checks.must("gate.readable")
async def readable(subject: Subject) -> None:
    """A file that does not parse cannot be imported, and hides its breaches."""
    _gate(subject, "unreadable", platform=False)


@gate_checks.must("gate.plugin-internals")
async def plugin_internals(subject: Subject) -> None:
    """A plugin that imports the platform's internals breaks when they change."""
    _gate(subject, "imports-internals", platform=False)


@gate_checks.must("gate.plugin-siblings")
async def plugin_siblings(subject: Subject) -> None:
    """A plugin that imports another breaks when that one is upgraded or removed."""
    if len(subject.packages) == 1:
        raise Skip("there is one package; check the folder that holds them all")
    _gate(subject, "imports-sibling", platform=False)


@gate_checks.must("gate.platform-imports")
async def platform_imports(subject: Subject) -> None:
    """A platform that imports a plugin runs its code outside any worker."""
    _gate(subject, "imports-plugin")


@gate_checks.must("gate.platform-names")
async def platform_names(subject: Subject) -> None:
    """A platform that names a plugin must be edited whenever that plugin is."""
    _gate(subject, "names-plugin")


@gate_checks.must("gate.platform-branches")
async def platform_branches(subject: Subject) -> None:
    """A platform that branches on a plugin's key treats it as no other plugin can be."""
    _gate(subject, "branches-on-plugin")


@gate_checks.must("gate.platform-symbols")
async def platform_symbols(subject: Subject) -> None:
    """A forbidden symbol brings a plugin's business back into the platform."""
    if not subject.settings.forbid:
        raise Skip("name the symbols with --forbid")
    _gate(subject, "forbidden-symbol")

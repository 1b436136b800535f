"""qarig's own packages, so that `qa` can say how to install one that is missing."""

SUITE_PACKAGES = {
    "agent": ("agent-testing", "model-fake"),
    "conformance": ("model-conformance", "model-fake"),
    "kernel": ("kernel-testing", "model-fake"),
    "loop": ("student-loop", "model-fake", "wire-log"),
    "offload": ("tool-offload",),
    "plugins": ("plugin-platform",),
    "wire": ("wire-log",),
}
COMMAND_PACKAGES = {**SUITE_PACKAGES, "fake": ("model-fake",), "ledger": SUITE_PACKAGES["loop"]}
"""The folders under `packages/` that each command needs beside core."""

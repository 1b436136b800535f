"""The requests that clients send, as features that can be combined. Nothing here does I/O."""

from qarig.model_conformance.grammar import conversation, history, options, tools

FEATURES = {
    feature.name: feature
    for module in (conversation, tools, history, options)
    for feature in module.features
}
"""By name. A feature comes after those that it `needs`."""

"""The cases of the wire suite's self-test."""

from qarig.core import SelfTestCase
from qarig.wire_log.defects.healthy import SqliteStore, WriteThroughStore
from qarig.wire_log.defects.stores import defects
from qarig.wire_log.settings import WireSettings

CASES = [
    SelfTestCase("the built-in stores", WireSettings()),
    SelfTestCase("a write-through store", WireSettings(store=WriteThroughStore)),
    SelfTestCase("a store in SQLite", WireSettings(store=SqliteStore)),
    *defects.cases(lambda defect: WireSettings(store=defect.target)),
]

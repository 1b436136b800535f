"""The self-test of the contract."""

from qarig.core import Trial
from qarig.wire_log.settings import WireSettings

_DEFECTS = {
    "hides metadata records": ("HidesMetadata", "append.order"),
    "splits lines at U+2028": ("SplitsOnUnicodeBreaks", "append.order"),
    "empties an existing log": ("StartsAfresh", "append.reopen"),
    "ignores the scope": ("IgnoresScope", "append.separate-logs"),
    "serializes at the flush": ("SerializesLate", "append.snapshot"),
    "writes NaN as null": ("ChangesValues", "append.exact-values"),
    "joins names unchecked": ("TrustsNames", "append.names"),
    "clears its queue after the write": ("ClearsQueueAfterWrite", "append.concurrent"),
    "drops pending records on close": ("DropsOnClose", "close.flushes"),
    "keeps pending records through a rewrite": ("KeepsPendingThroughRewrite", "rewrite.replaces"),
    "rewrites in place": ("RewritesInPlace", "rewrite.atomic"),
    "spreads a record over lines": ("pretty_prints", "file.format"),
    "glues an append to a torn line": ("glues_to_torn_line", "file.torn-tail"),
    "stops reading at damage": ("StopsAtDamage", "file.damage"),
    "writes only on close": ("FlushesOnlyOnClose", "flush.survives-kill"),
    "never calls fsync": ("never_syncs", "flush.syncs"),
    "syncs its index and not the log": ("syncs_another_file", "flush.syncs"),
    "takes one fsync for each flush": ("SyncsEachFlush", "flush.shares-sync"),
    "swallows a failed write": ("SwallowsErrors", "flush.disk-full"),
    "leaves a partial line": ("leaves_partial_line", "flush.disk-full"),
    "drops a batch that failed": ("DropsFailedBatch", "flush.disk-full"),
    "overwrites a second process": ("WritesAtOwnOffset", "process.second-writer"),
    "buffers without a bound": ("unbounded", "memory.pending"),
    "reads the whole log at once": ("ReadsAllAtOnce", "memory.streaming-read"),
    "reads only the start of a long log": ("ReadsOnlyTheStart", "memory.streaming-read"),
}
_HEALTHY = {"a write-through store": "WriteThroughStore", "a store in SQLite": "SqliteStore"}

TRIALS = [
    Trial("the built-in stores", WireSettings()),
    *(
        Trial(name, WireSettings(store=f"{__package__}.healthy:{store}"))
        for name, store in _HEALTHY.items()
    ),
    *(
        Trial(name, WireSettings(store=f"{__package__}.stores:{store}"), catches=[check])
        for name, (store, check) in _DEFECTS.items()
    ),
]

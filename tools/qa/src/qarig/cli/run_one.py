"""One suite of `qa all` on its built-in target, in a process of its own: `NAME OPTIONS_JSON`."""

import sys

from qarig.core import RunOptions, registry, run_suite
from qarig.core.running.command import run_until_signal
from qarig.core.running.config import Config

if __name__ == "__main__":
    suite, options = registry.load_suite(sys.argv[1]), RunOptions.model_validate_json(sys.argv[2])
    settings = Config.empty().settings(suite, {})
    run_until_signal(run_suite(suite, settings, options, arguments=sys.argv[3:]))

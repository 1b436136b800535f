"""`python -m qarig.reference.composed`: one replica, configured by its environment."""

import os
import sys

from qarig.core import QarigError
from qarig.reference.composed import export
from qarig.reference.composed.provider import AdapterProvider
from qarig.reference.composed.settings import ComposedSettings
from qarig.reference.composed.tools import PluginTools
from qarig.reference.kernel import KernelConfig, create_app, run_app

try:
    tools = PluginTools(ComposedSettings.from_environment(), plugin_config=os.environ)
    app = create_app(
        KernelConfig.from_environment(),
        provider=AdapterProvider(),
        tools=tools,
        services=[tools.running],
        routers=[export.router],
    )
    run_app(app)
except QarigError as error:
    sys.exit(str(error))

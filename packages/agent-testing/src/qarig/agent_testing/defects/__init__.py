"""Agents with one planted defect each, and healthy ones that are unusual."""

from qarig.core.suites.defects import Defects

defects = Defects()

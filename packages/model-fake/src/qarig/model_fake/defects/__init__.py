"""Defects that real servers have shipped, each planted as a change to a healthy response."""

from qarig.model_fake.defects.chat import CHAT_DEFECTS
from qarig.model_fake.defects.others import OTHER_DEFECTS

DEFECTS = (*CHAT_DEFECTS, *OTHER_DEFECTS)

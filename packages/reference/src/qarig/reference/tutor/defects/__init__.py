"""The loop's self-test: the tutor with planted defects, and healthy apps."""

from qarig.core import Defects

defects = Defects()
"""The further keywords of a declaration are the loop's settings for it."""

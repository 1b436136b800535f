"""The loop's self-test: the tutor with planted defects, and healthy apps."""

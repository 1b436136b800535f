"""The self-test's planted defects and healthy plugins."""

"""The stores of the self-test: planted defects, and healthy ones."""

"""One model of a run: checks, the suites that hold them, and the runner that executes them."""

"""The HTTP side: routes, delivery with its gates and faults, control, and recording."""

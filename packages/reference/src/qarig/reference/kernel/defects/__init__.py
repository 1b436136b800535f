"""Planted defects of the reference kernel, and healthy kernels with unusual habits."""

"""Writes requests and judges raw responses, one module per dialect. No I/O happens here."""

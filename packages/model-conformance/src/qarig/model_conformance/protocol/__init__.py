"""Writes requests and judges raw responses, in each dialect. No I/O happens here."""

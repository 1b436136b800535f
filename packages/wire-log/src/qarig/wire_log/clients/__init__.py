"""Turns the transcripts of Claude Code and Codex into messages. Does no I/O."""

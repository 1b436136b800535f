#!/bin/sh
# Claude Code as the session installed it, with nothing of the user's environment or HOME.
cd "$SCRATCH_HOME" && exec env -i HOME="$SCRATCH_HOME" PATH=/usr/bin:/bin \
  ANTHROPIC_BASE_URL="$ANTHROPIC_BASE_URL" ANTHROPIC_API_KEY="$ANTHROPIC_API_KEY" \
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_TELEMETRY=1 DISABLE_ERROR_REPORTING=1 \
  DISABLE_AUTOUPDATER=1 CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1 \
  "$CLIENTS_BIN/claude" --mcp-config "$MCP_CONFIG" --allowedTools mcp__probe --tools "" "$@"

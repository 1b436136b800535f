# It reads its config from HOME and writes its logs there, so it gets a folder of its own.
set -eu
export HOME="$SCRATCH"
mkdir -p "$HOME/.claude-code-router"
rm -f "$HOME/.claude-code-router/.claude-code-router.pid"
cp config.json "$HOME/.claude-code-router"
exec node --require ../loopback.cjs "$NODE_MODULES/@musistudio/claude-code-router/dist/cli.js" start

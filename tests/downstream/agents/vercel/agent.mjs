// node agent.mjs PROMPT, with MCP_URL, CONVERSATION and SCRATCH_HOME from qa agent.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createMCPClient } from "@ai-sdk/mcp";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText } from "ai";

const { MCP_URL, CONVERSATION, SCRATCH_HOME } = process.env;
const file = `${SCRATCH_HOME}/${CONVERSATION}.json`;
const messages = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
messages.push({ role: "user", content: process.argv[2] });

const mcp = await createMCPClient({ transport: { type: "http", url: MCP_URL } });
const save = (added) => writeFileSync(file, JSON.stringify([...messages, ...added]));
let failure;
const result = streamText({
  model: openai.chat("gpt-4.1"),
  tools: await mcp.tools(),
  stopWhen: stepCountIs(20),
  messages,
  onError: ({ error }) => (failure = error),
  onStepFinish: (step) => save((steps = [...steps, ...step.response.messages])),
});
let steps = [];
const text = await result.text;
if (failure) throw failure;
console.log(text);
await mcp.close();

// One tool turn and a follow-up with the Vercel AI SDK: `node vercel_ai.mjs DIALECT MODEL`.
import { createRequire } from "node:module";

const require = createRequire(`${process.env.CLIENTS_BIN}/`);
const { stepCountIs, streamText, tool } = require("ai");
const { openai } = require("@ai-sdk/openai");
const { z } = require("zod");

const [dialect, name] = process.argv.slice(2);
const place = z.object({ city: z.string(), unit: z.string().nullable() });
const tools = {
  get_weather: tool({ description: "Get the weather.", inputSchema: place, execute: () => "hail" }),
  list_notes: tool({ description: "List the notes.", inputSchema: z.object({}), execute: () => "" }),
};
const messages = [];
for (const content of ["What is the weather in Oslo?", "echo:Thanks"]) {
  messages.push({ role: "user", content });
  const result = streamText({
    model: openai[dialect](name),
    system: "Be brief.",
    messages,
    tools,
    maxOutputTokens: 500,
    stopWhen: stepCountIs(2),
    providerOptions: dialect === "responses" ? { openai: { store: false } } : {},
  });
  messages.push(...(await result.response).messages);
}

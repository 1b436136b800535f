// The AI SDK behind one route, and Vite for the page. With NO_ABORT, Stop never reaches the model.
import http from "node:http";
import { json } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import react from "@vitejs/plugin-react";
import { convertToModelMessages, streamText } from "ai";
import { createServer } from "vite";

const server = http.createServer();
const vite = await createServer({
  configFile: false, plugins: [react()], server: { middlewareMode: true, hmr: { server } },
});

server.on("request", async (request, response) => {
  if (request.url !== "/api/chat") return vite.middlewares(request, response);
  const hangUp = new AbortController();
  response.on("close", () => response.writableEnded || hangUp.abort());
  streamText({
    model: openai("gpt-4o-mini"),
    messages: await convertToModelMessages((await json(request)).messages),
    abortSignal: process.env.NO_ABORT ? undefined : hangUp.signal,
  }).pipeUIMessageStreamToResponse(response);
});
server.listen(process.env.PORT, "127.0.0.1");

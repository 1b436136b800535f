// A route for `useChat`, with one free tool and one that needs approval.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { openai } from '@ai-sdk/openai';
import { convertToModelMessages, stepCountIs, streamText, tool } from 'ai';
import { z } from 'zod';

const note = {
  inputSchema: z.object({ note: z.string() }),
  async execute(input, { abortSignal }) {
    const sent = { method: 'POST', body: JSON.stringify(input), signal: abortSignal };
    return (await fetch(process.env.TOOL_URL, sent)).text();
  },
};
const tools = { take_note: tool(note), send_note: tool({ ...note, needsApproval: true }) };

async function chat(request, response) {
  const { messages } = await json(request);
  const left = new AbortController();
  response.on('close', () => left.abort());
  const answer = streamText({
    model: openai('gpt-4o-mini'),
    messages: await convertToModelMessages(messages, { ignoreIncompleteToolCalls: true }),
    tools,
    stopWhen: stepCountIs(5),
    abortSignal: left.signal,
  }).toUIMessageStreamResponse();
  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  await pipeline(Readable.fromWeb(answer.body), response);
}

createServer((request, response) => {
  if (request.method === 'POST' && request.url === '/api/chat') {
    chat(request, response).catch(() => response.destroy());
  } else {
    response.writeHead(404).end();
  }
}).listen(process.env.PORT, '127.0.0.1');

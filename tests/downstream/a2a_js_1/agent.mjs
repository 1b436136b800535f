// What both agents share: a model, one tool, and the turns of each context.
const headers = { authorization: `Bearer ${process.env.OPENAI_API_KEY}` };
const parameters = { type: 'object', properties: { note: { type: 'string' } } };
const tools = [{ type: 'function', function: { name: 'take_note', parameters } }];
const contexts = new Map();
const running = new Map();

async function post(url, options) {
  const response = await fetch(url, { method: 'POST', ...options });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

// Gives the answer, or null if the task was cancelled.
export async function answer(user, contextId, taskId, content) {
  const key = JSON.stringify([user, contextId]);
  const turn = [{ role: 'user', content }];
  const stop = new AbortController();
  running.set(taskId, stop);
  const { signal } = stop;
  try {
    for (;;) {
      const messages = [...(contexts.get(key) ?? []), ...turn];
      const body = JSON.stringify({ model: 'any', messages, tools });
      const url = `${process.env.OPENAI_BASE_URL}/chat/completions`;
      const { message } = (await post(url, { headers, body, signal })).choices[0];
      turn.push(message);
      if (!message.tool_calls?.length) {
        contexts.set(key, [...(contexts.get(key) ?? []), ...turn]);
        return message.content;
      }
      for (const call of message.tool_calls) {
        const result = await post(process.env.TOOL_URL, { body: call.function.arguments, signal });
        turn.push({ role: 'tool', tool_call_id: call.id, content: JSON.stringify(result) });
      }
    }
  } catch (error) {
    if (signal.aborted) return null;
    throw error;
  } finally {
    running.delete(taskId);
  }
}

export function cancel(taskId) {
  running.get(taskId)?.abort();
}

export async function userBuilder(request) {
  const userName = request.headers['x-user-id'] ?? '';
  return { isAuthenticated: Boolean(userName), userName };
}

export const card = {
  name: 'Notes',
  description: 'Takes notes',
  version: '1',
  capabilities: { streaming: true },
  defaultInputModes: ['text'],
  defaultOutputModes: ['text'],
  skills: [],
};

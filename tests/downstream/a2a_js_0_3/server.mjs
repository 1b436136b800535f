// An agent on version 0.3 of the JavaScript A2A SDK, with its default store.
import { DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { agentCardHandler, jsonRpcHandler } from '@a2a-js/sdk/server/express';
import express from 'express';
import { answer, cancel, card, userBuilder } from '../a2a_js_1/agent.mjs';

const executor = {
  async execute({ taskId, contextId, userMessage, context }, bus) {
    const status = { state: 'working' };
    bus.publish({ kind: 'task', id: taskId, contextId, status, history: [userMessage] });
    let state = 'failed';
    try {
      const text = await answer(context.user.userName, contextId, taskId, userMessage.parts[0].text);
      state = text === null ? 'canceled' : 'completed';
      if (text !== null) {
        const artifact = { artifactId: 'answer', parts: [{ kind: 'text', text }] };
        bus.publish({ kind: 'artifact-update', taskId, contextId, artifact });
      }
    } catch (error) {
      console.error(error.message);
    }
    bus.publish({ kind: 'status-update', taskId, contextId, status: { state }, final: true });
    bus.finished();
  },
  cancelTask: async (taskId) => cancel(taskId),
};

const requestHandler = new DefaultRequestHandler(
  { ...card, url: 'https://agent.invalid/rpc', protocolVersion: '0.3.0' },
  new InMemoryTaskStore(),
  executor,
);
express()
  .use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }))
  .use('/rpc', jsonRpcHandler({ requestHandler, userBuilder }))
  .listen(process.env.PORT, '127.0.0.1');

// An agent on version 1 of the JavaScript A2A SDK, with its default store.
import { Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { agentCardHandler, jsonRpcHandler } from '@a2a-js/sdk/server/express';
import express from 'express';
import { answer, cancel, card, userBuilder } from './agent.mjs';

const executor = {
  async execute({ taskId, contextId, userMessage, context }, bus) {
    const task = Task.fromJSON({ id: taskId, contextId, status: { state: 'TASK_STATE_WORKING' } });
    bus.publish(AgentEvent.task({ ...task, history: [userMessage] }));
    let state = 'TASK_STATE_FAILED';
    try {
      const question = userMessage.parts[0].content.value;
      const text = await answer(context.user.userName, contextId, taskId, question);
      state = text === null ? 'TASK_STATE_CANCELED' : 'TASK_STATE_COMPLETED';
      if (text !== null) {
        const update = { taskId, contextId, artifact: { artifactId: 'answer', parts: [{ text }] } };
        bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON(update)));
      }
    } catch (error) {
      console.error(error.message);
    }
    const end = TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: { state } });
    bus.publish(AgentEvent.statusUpdate(end));
    bus.finished();
  },
  cancelTask: async (taskId) => cancel(taskId),
};

const url = 'https://agent.invalid/rpc';
const supportedInterfaces = [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0', tenant: '' }];
const requestHandler = new DefaultRequestHandler(
  { ...card, supportedInterfaces },
  new InMemoryTaskStore(),
  executor,
);
express()
  .use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }))
  .use('/rpc', jsonRpcHandler({ requestHandler, userBuilder }))
  .listen(process.env.PORT, '127.0.0.1');

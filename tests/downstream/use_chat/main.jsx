// A plain useChat page. The messages and the form are siblings, and no class names a role.
import { useChat } from "@ai-sdk/react";
import { useState } from "react";
import { createRoot } from "react-dom/client";
import Markdown from "react-markdown";

function Message({ role, parts }) {
  const text = parts.map((part) => part.text ?? "").join("");
  return role === "user"
    ? <div className="u"><b>User: </b>{text}</div>
    : <div className="a"><b>AI: </b><Markdown disallowedElements={["img"]}>{text}</Markdown></div>;
}

function App() {
  const { messages, sendMessage, status, stop, error, regenerate } = useChat();
  const [text, setText] = useState("");
  const busy = status === "submitted" || status === "streaming";
  const send = (event) => {
    event.preventDefault();
    if (busy || !text.trim()) return;
    sendMessage({ text });
    setText("");
  };
  const press = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.nativeEvent.isComposing) send(event);
  };
  return <main>
    <h1>Helper</h1>
    {messages.map((message) => <Message key={message.id} {...message} />)}
    {error && <div>Something went wrong. <button onClick={() => regenerate()}>Retry</button></div>}
    <form onSubmit={send}>
      <textarea value={text} placeholder="Say something..." onKeyDown={press}
        onChange={(event) => setText(event.target.value)} />
      {busy ? <button key="stop" type="button" onClick={stop}>Stop</button> : <button key="send">Send</button>}
    </form>
  </main>;
}

createRoot(document.getElementById("root")).render(<App />);

"""A Streamlit chat over an OpenAI-compatible model. With BROKEN set, it keeps each reply twice."""

import os

import streamlit as st
from openai import OpenAI

st.title("Study helper")
history = st.session_state.setdefault("history", [])
for message in history:
    st.chat_message(message["role"]).markdown(message["content"])

if prompt := st.chat_input("Ask a question"):
    history.append({"role": "user", "content": prompt})
    st.chat_message("user").markdown(prompt)
    stream = OpenAI().chat.completions.create(model="fake-1", messages=history, stream=True)
    reply = {"role": "assistant", "content": st.chat_message("assistant").write_stream(stream)}
    history += [reply, reply] if os.environ.get("BROKEN") else [reply]

"""Streams a reply from an OpenAI-compatible endpoint."""

import json
import os
from collections.abc import AsyncIterator, Sequence

import httpx

from qarig.core import SSEReader


class ModelError(Exception):
    """The model gave no usable reply."""


class Model:
    def __init__(self, timeout: float = 60) -> None:
        self._url = os.environ.get("OPENAI_BASE_URL", "").rstrip("/")
        key = os.environ.get("OPENAI_API_KEY", "none")
        self._client = httpx.AsyncClient(
            headers={"authorization": f"Bearer {key}"},
            timeout=timeout,
            # Loading the certificates takes longer than the rest of the start.
            verify=self._url.startswith("https:"),
        )

    async def stream(self, messages: Sequence[dict[str, str]]) -> AsyncIterator[str]:
        model = os.environ.get("OPENAI_MODEL", "fake-1")
        body, reader = {"model": model, "stream": True, "messages": messages}, SSEReader()
        try:
            async with self._client.stream(
                "POST", f"{self._url}/chat/completions", json=body
            ) as answer:
                answer.raise_for_status()
                async for chunk in answer.aiter_bytes():
                    for event in reader.feed(chunk):
                        if event.data == "[DONE]":
                            return
                        for choice in json.loads(event.data)["choices"]:
                            if text := choice["delta"].get("content"):
                                yield text
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            raise ModelError from error
        raise ModelError

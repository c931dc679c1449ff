"""Streams as their clients see them."""

import asyncio
import time
from dataclasses import dataclass, field
from itertools import pairwise

import openai

TOPICS = ("a river", "the moon", "an old library", "bread", "a lighthouse", "winter")


@dataclass
class Stream:
    """One greedy reply, while it comes and afterwards."""

    topic: str
    began: float = field(default_factory=time.monotonic)
    backend: str = ""
    text: str = ""
    arrivals: list[float] = field(default_factory=list)
    usage: tuple[int, int] | None = None
    error: str = ""
    ended: bool = False

    @property
    def first_token(self) -> float:
        return self.arrivals[0] - self.began

    @property
    def longest_pause(self) -> float:
        """The wait for the first token counts as one."""
        return max((later - earlier for earlier, later in pairwise([self.began, *self.arrivals])), default=0)

    async def run(self, client: openai.AsyncOpenAI, tokens: int) -> None:
        try:
            chunks = await client.chat.completions.create(
                model="smollm2",
                messages=[{"role": "user", "content": f"Write a long story about {self.topic}."}],
                max_tokens=tokens,
                temperature=0,
                stream=True,
                stream_options={"include_usage": True},
            )
            self.backend = chunks.response.headers.get("x-weir-backend", "")
            async for chunk in chunks:
                if chunk.usage:
                    self.usage = (chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
                if chunk.choices and chunk.choices[0].delta.content:
                    self.text += chunk.choices[0].delta.content
                    self.arrivals.append(time.monotonic())
        except openai.APIError as error:
            self.error = error.message
        self.ended = True


def client_of(url: str) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)


async def keep_streaming(client: openai.AsyncOpenAI, tokens: int, streams: list[Stream], enough: asyncio.Event) -> None:
    """One client, which begins a stream whenever its last has ended."""
    while not enough.is_set():
        stream = Stream(TOPICS[len(streams) % len(TOPICS)])
        streams.append(stream)
        await stream.run(client, tokens)

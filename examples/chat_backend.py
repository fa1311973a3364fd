"""A chat backend: streamed replies, a sidebar of threads, private threads, and "delete my data".

    pip install fastapi uvicorn
    MODEL_NAME=gpt-5.4-mini OPENAI_API_KEY=... uvicorn examples.chat_backend:app

It believes the `User` header. Put your own login in `current_user` before anyone else can reach it.
"""

import os
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header
from fastapi.responses import JSONResponse, StreamingResponse
from openai import AsyncOpenAI

from turnkeep import Memory, OwnershipError, UsageError

MODEL = os.environ["MODEL_NAME"]
client, memory = AsyncOpenAI(), Memory()


@asynccontextmanager
async def lifespan(app):
    with memory:
        yield


app = FastAPI(lifespan=lifespan)


def current_user(user: Annotated[str, Header()]) -> str:
    return user


User = Annotated[str, Depends(current_user)]


@app.exception_handler(UsageError)
def refuse(request, error):
    return JSONResponse({"error": str(error)}, 403 if isinstance(error, OwnershipError) else 400)


async def reply_to(user, thread_id, text, private):
    async with memory.turn(user, thread_id, text, private=private) as turn:
        words, marks = [], {"turnkeep_cut": True}
        try:
            async with await client.chat.completions.create(model=MODEL, messages=turn.messages, stream=True) as stream:
                yield ""
                async for chunk in stream:
                    if chunk.choices and (word := chunk.choices[0].delta.content):
                        words.append(word)
                        yield word
            marks = {}
        finally:  # keep what the client saw; a cancelled request could not await `aadd` here
            if words:
                turn.add({"role": "assistant", "content": "".join(words), "response_metadata": marks})


@app.post("/threads/{thread_id}/messages")
async def chat(user: User, thread_id: str, text: Annotated[str, Body()], private: Annotated[bool, Body()] = False):
    words = reply_to(user, thread_id, text, private)
    await anext(words)  # a refusal comes now, while it can still be an HTTP error
    return StreamingResponse(words, media_type="text/plain")


@app.get("/threads")
def sidebar(user: User, before: str | None = None):
    threads = memory.threads(user, limit=20, before=before)
    return [{"id": thread.id, "title": thread.title, "private": thread.private} for thread in threads]


@app.patch("/threads/{thread_id}")
def rename(user: User, thread_id: str, title: Annotated[str, Body(embed=True)]):
    memory.update_thread(user, thread_id, title=title)


@app.get("/threads/{thread_id}/messages")
def history(user: User, thread_id: str, before: str | None = None):
    messages = memory.history(user, thread_id, limit=50, before=before)
    return [
        {"id": each.id, "type": each.type, "text": each.text, "cut": "turnkeep_cut" in each.response_metadata}
        for each in messages
    ]


@app.delete("/me")
def delete_my_data(user: User):
    return {"erased": str(memory.forget(user, everything=True))}

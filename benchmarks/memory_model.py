"""What a memory model's reading brings to later prompts, and what it costs. The model is the one in the settings.

python benchmarks/memory_model.py SET.json.gz USER_ID PROMPTS.json [--live]

It counts the labelled evidence that is in each prompt, as a fact taken from it or as a passage. Whether what is shown
is true and current takes a reader, for whom the prompts are written to PROMPTS.json.

In docs/benchmarks.md, the two public histories were imported and read with `learn`, and the short chats were held turn
by turn. A second model marked their prompts, and every distinct fact that was shown.
"""

import argparse
import gzip
import json
import tempfile
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import time_machine
from langchain_core.callbacks import BaseCallbackHandler

from turnkeep import Memory
from turnkeep.models.chat import model_from_env
from turnkeep.prompt.tokens import count_tokens
from turnkeep.text import quoted


class Meter(BaseCallbackHandler):
    requests = tokens = 0

    def on_chat_model_start(self, serialized, messages, **event):
        self.requests += 1
        self.tokens += sum(count_tokens(message.text) for message in messages[0])

    def on_llm_end(self, response, **event):
        self.tokens += count_tokens(response.generations[0][0].text)


def moment(text):
    return (time := datetime.fromisoformat(text)).replace(tzinfo=time.tzinfo or UTC)


def converse(memory, user, thread):
    """Hold a thread turn by turn, on its own days, and have all of it read before the next begins."""
    for question, reply in pairwise(thread["messages"]):
        if question["role"] == "user":
            with time_machine.travel(moment(question["created_at"])):
                with memory.turn(user, thread["id"], question) as turn:
                    turn.add(reply)
                if reply is thread["messages"][-1]:
                    memory.flush()


def prompt_for(memory, user, question):
    with memory.turn(user, thread := f"{user}-asks", question["query"], system_prompt="Help.") as turn:
        prompt = "\n".join(message["content"] for message in turn.messages)
    memory.forget(user, thread_id=thread)
    return prompt


def measure(user, model, output, *, live):
    name, model.callbacks = user["id"], [meter := Meter()]
    said = {message["id"]: message["content"] for thread in user["threads"] for message in thread["messages"]}
    reached, results = [], []
    with tempfile.TemporaryDirectory() as folder, Memory(f"{folder}/memory.db", memory_model=model) as memory:
        if live:
            for thread in user["threads"]:
                converse(memory, name, thread)
        else:
            with Memory(f"{folder}/memory.db") as unread:
                for thread in user["threads"]:
                    unread.add(name, thread["id"], thread["messages"])
        with time_machine.travel(max(moment(question["asked_at"]) for question in user["questions"])):
            memory.learn(name)
            assert memory.flush()
            cost = f"{meter.requests} requests, {meter.tokens / sum(map(count_tokens, said.values())):.2f} times"
            facts = memory.facts(name, history=True)
            for question in user["questions"]:
                prompt = prompt_for(memory, name, question)
                shown = {fact.message_id for fact in facts if quoted(fact.text) in prompt}
                missing = [id for id in question["evidence"] if id not in shown and said[id][:80] not in prompt]
                reached.append(1 - len(missing) / len(question["evidence"]))
                results.append(question | {"prompt": prompt, "missing": [said[id] for id in missing]})
    listed = [[fact.kind, fact.text, fact.message_id, str(fact.superseded_at or "")] for fact in facts]
    output.write_text(json.dumps({"questions": results, "facts": listed}, ensure_ascii=False, indent=1), "utf-8")
    size = sum(count_tokens(result["prompt"]) for result in results) / len(results)
    print(f"{name}: {sum(reached) / len(reached):.2f} of the evidence, in prompts of {size:.0f} tokens")
    print(f"{len(facts)} facts, from {cost} the conversation's tokens")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("user")
    parser.add_argument("prompts", type=Path)
    parser.add_argument("--live", action="store_true", help="hold the chats turn by turn, rather than import them")
    args = parser.parse_args()
    users = {user["id"]: user for user in json.loads(gzip.decompress(args.set.read_bytes()))["users"]}
    measure(users[args.user], model_from_env(), args.prompts, live=args.live)

"""The promises over HTTP: a client's tool loop on OpenAI's SDK, and servers in this process or in others."""

import itertools
import logging
import multiprocessing
import threading
import uuid
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from logging.handlers import QueueHandler
from multiprocessing.managers import BaseManager
from urllib.parse import quote

import openai
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import convert_to_openai_messages
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from tests.fakes import StrictModel
from tests.server.serving import KEY, ask, serving
from turnkeep import Memory, OwnershipError, UsageError
from turnkeep.messages import converted, listed
from turnkeep.policy import policy_for_run
from turnkeep.server import create_app

OWN_ERRORS = {"invalid_request": UsageError, "thread_of_another_user": OwnershipError}
HEADERS = {"X-Thread-Id": "thread_id", "X-Space": "space", "X-Private": "private", "X-Timezone": "timezone"}
MODELS = {}
RELAYS = []
"""A server process's one proxy. Collecting a second would close the connection that a thread is using."""


class Host:
    """One server that takes any number of apps, each at a path of its own, since stopping a server is slow."""

    def __init__(self, relay=None):
        if relay:
            RELAYS.append(relay)
            logging.getLogger("turnkeep").addHandler(QueueHandler(relay))
        self._apps, self._memories, self._stack = {}, {}, ExitStack()
        self._origin = self._stack.enter_context(serving(self))

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            name = scope["path"].split("/")[1]
            await self._apps[name]({**scope, "root_path": f"/{name}"}, receive, send)

    def mount(self, memory, model, **options):
        """Returns the app's base URL. `memory` may be a database's URL, for this process to open."""
        if isinstance(url := memory, str):
            memory = self._memories[url] = self._memories.get(url) or Memory(url, embeddings=None)
        self._apps[name := uuid.uuid4().hex] = create_app(memory, model, api_key=KEY, **options)
        return f"{self._origin}/{name}/v1"

    def flush(self):
        return all(memory.flush() for memory in self._memories.values())

    def clear(self):
        self._apps.clear()
        while self._memories:
            self._memories.popitem()[1].close()

    def close(self):
        self._stack.close()


class Relay:
    """Lets another process call a test's model, which stays here with its script and its requests, and log here."""

    def invoke(self, key, messages, options):
        return MODELS[key].invoke(messages, **options)

    def put_nowait(self, record):
        logging.getLogger("turnkeep").handle(record)


class RelayedModel(StrictModel):
    key: int

    def _generate(self, messages, stop=None, run_manager=None, **options):
        reply = RELAYS[0].invoke(self.key, messages, options)
        return StrictModel(reply=lambda _: reply)._generate(messages)


class Manager(BaseManager):
    pass


Manager.register("Host", Host)
Manager.register("Relay", Relay)


@contextmanager
def other_processes(count):
    """Yield a `Host` in each of some new processes, and a function that makes a model which they can call."""
    server = Manager(("127.0.0.1", 0)).get_server()
    server.stop_event = threading.Event()
    threading.Thread(target=server.accepter, daemon=True).start()
    (here := Manager(server.address)).connect()
    relay = here.Relay()

    def relayed(model):
        MODELS[id(model)] = model
        known = model and model.model_dump(include={"model_name", "profile"})
        return model and RelayedModel(key=id(model), reply=None, **known)

    with ExitStack() as stack:
        managers = [stack.enter_context(Manager(ctx=multiprocessing.get_context("spawn"))) for _ in range(count)]
        yield [manager.Host(relay) for manager in managers], relayed


class Failures(BaseCallbackHandler):
    last = None

    def on_llm_error(self, error, **event):
        self.last = error


class HttpLoop:
    """The tool loop that a client writes, behind the `invoke` and `ainvoke` of a graph.

    `mount` takes a policy and gives the servers' URLs. Requests go to each in turn, and half of the sync turns stream.
    """

    def __init__(self, client, mount, model, tools, policy):
        tools = [each if isinstance(each, BaseTool) else tool(each) for each in tools]
        self.tools, self.schemas = {each.name: each for each in tools}, [*map(convert_to_openai_tool, tools)]
        self.client, self.policy, self.failures, self.turns = client, policy, Failures(), itertools.count()
        self.urls = cache(lambda policy: itertools.cycle(mount(policy=policy)))
        self.urls(policy)
        if model:
            model.callbacks = [*(model.callbacks or ()), self.failures]

    def invoke(self, given, config=None):
        messages, stream = given["messages"], next(self.turns) % 4 > 1
        while True:
            with self.request(self.client, messages, config) as send:
                reply = reply_in(send(stream=stream))
            if not reply.tool_calls:
                return {"messages": [reply]}
            messages = [self.tools[call["name"]].invoke(call, config) for call in reply.tool_calls]

    async def ainvoke(self, given, config=None):
        messages, plain_http = given["messages"], openai.DefaultAsyncHttpxClient(verify=False)  # loads no certificates
        async with openai.AsyncOpenAI(api_key=KEY, max_retries=0, http_client=plain_http) as client:
            while True:
                with self.request(client, messages, config) as send:
                    reply = reply_in(await send())
                if not reply.tool_calls:
                    return {"messages": [reply]}
                messages = [await self.tools[call["name"]].ainvoke(call, config) for call in reply.tool_calls]

    @contextmanager
    def request(self, client, messages, config):
        """Yield a call to make. An error is raised as the other front ends raise it, once its code shows which."""
        options = ensure_config(config)["configurable"]
        policy = policy_for_run(self.policy, options)
        headers = {
            header: quote(str(options[name])) for header, name in HEADERS.items() if options.get(name) is not None
        }
        headers["X-Transcript"] = str(policy.input_is_transcript)
        client, messages = client.with_options(base_url=next(self.urls(policy))), [*map(on_the_wire, listed(messages))]
        try:
            yield partial(ask, client, messages, user=options["user_id"], tools=self.schemas, headers=headers)
        except openai.APIError as error:
            if error.code in OWN_ERRORS:
                raise OWN_ERRORS[error.code](error.body["message"]) from error
            if str(error.code).startswith(("model_", "context_length")) and self.failures.last:
                raise self.failures.last from error
            raise


def reply_in(done):
    return converted({"content": "", **done.choices[0].message.model_dump(exclude_none=True), "id": done.id})


def on_the_wire(message):
    """A message as JSON, with its blocks as they are."""
    if isinstance(message, dict):
        return message
    message = converted(message)
    sent = convert_to_openai_messages(message.model_copy(update={"content": ""}), include_id=bool(message.id))
    return message.additional_kwargs | sent | {"content": message.content}

"""What `langgraph.json` serves: the model and the database named by the environment."""

from turnkeep.graph.build import build_graph
from turnkeep.graph.server_records import server_app
from turnkeep.memory import Memory
from turnkeep.models.chat import model_from_env, policy_from_env

memory = Memory()
graph = build_graph(model_from_env(), memory, policy=policy_from_env()).for_server()
checkpointer = memory.checkpointer
store = memory.store
app = server_app(memory)

"""The model and the policy that the environment and `.env` ask for."""

from langchain_core.language_models import BaseChatModel

from turnkeep.models.chat import configured_model, default_prompt_tokens
from turnkeep.policy import Policy
from turnkeep.settings import Settings


def model_from_env() -> BaseChatModel | None:
    """The chat model named by `OPENAI_API_KEY`, `OPENAI_BASE_URL` and `MODEL_NAME`, or None if none is."""
    return configured_model(Settings.load())


def policy_from_env() -> Policy:
    budget = default_prompt_tokens(Settings.load())
    return Policy() if budget is None else Policy(max_prompt_tokens=budget)

import itertools
from random import Random

from langchain_core.messages import HumanMessage

from tests.fakes import check_shape, request_tokens
from tests.talk import broken_transcript, words
from turnkeep import Policy
from turnkeep.prompt.assembly import PromptInputs, assemble, fixed_size
from turnkeep.prompt.budget import REQUEST_FRAMING, plan_budget, size_of
from turnkeep.prompt.dates import Dates
from turnkeep.prompt.tokens import counter_for

MEMORY_PARTS = ("preferences", "profile", "summary", "recalled")
DATES = Dates("Date: Monday 2026-03-02", {"q": "[Friday 2026-03-06, 4 days later]"})


def test_any_material_gives_a_well_formed_request_within_any_budget():
    random, ids, count = Random(0), map(str, itertools.count()), counter_for("gpt-4o")
    for _ in range(400):
        live = [message for message in broken_transcript(random, ids) if message.type != "human"]
        messages = [*broken_transcript(random, ids), HumanMessage(f"Q {words(random)}", id="q"), *live]
        total = random.choice([64, 80, 120, 200, 500, 3000])
        budget = plan_budget(Policy(max_prompt_tokens=total), fixed_size("Be kind.", 0, count))
        material = PromptInputs(
            "Be kind.", 0, messages, **{part: words(random) for part in MEMORY_PARTS}, dates=DATES, readable=True
        )
        prompt = assemble(material, budget, count)
        check_shape(prompt.messages)
        assert request_tokens(prompt.messages) <= prompt.tokens <= total
        assert prompt.tokens == size_of(prompt.messages, count) + REQUEST_FRAMING
        question = [message for message in prompt.messages if message.type == "human"][-1]
        assert question.id == "q" and "Q" in question.text

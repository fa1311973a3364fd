"""What 24 turns with recall cost on Claude, as a share of the price with no cache.

    python -m benchmarks.prompt_cache

It is computed from the request bodies, by the documented rule. No live provider is called.
"""

from tests.providers.caching import WAYS, relative_cost, requests_of


def main() -> None:
    print(f"{'budget':<10}{'tool rounds':<13}" + "".join(f"{way:<12}" for way in WAYS))
    for budget in (60_000, None):
        sizes = {"max_prompt_tokens": budget} if budget else {}
        for rounds in (0, 1):
            costs = (relative_cost(requests_of(way, ":memory:", rounds=rounds, **sizes)) for way in WAYS)
            print(f"{budget or 'default':<10}{rounds:<13}" + "".join(f"{cost:<12.2f}" for cost in costs))


if __name__ == "__main__":
    main()

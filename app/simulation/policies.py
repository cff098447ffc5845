"""The policies that a session can be replayed under."""

from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.strategies import clear
from ctxvet.compaction.strategies.strategy import Selector
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.settings import PolicySettings, Settings

PAYS = "pays"  # in place of a line: wherever a fold pays
GATE = "ctxvet"


class Policy(Struct, frozen=True):
    """When a replay clears, and when it summarises."""

    name: str
    rules: PolicySettings
    mirrors_client: bool = False  # where it compacts as the recording did, it lands where that did
    repeats_manual: bool = False  # a compaction that the person asked for stays where it was

    def threshold(self, thresholds: Thresholds) -> int | None:
        """The size at which it writes a summary."""
        at = self.rules.compact_at
        if at in ("auto_compact", PAYS):
            return thresholds.auto_compact if thresholds.automatic else None
        return None if at == "never" else level(at, thresholds)

    def compacting_at(self, tokens: int) -> "Policy":
        return replace(self, rules=replace(self.rules, compact_at=tokens))

    def routine(self) -> list[Selector]:
        """The clearing rules that run before each call, once the policy's triggers are met."""
        rules = self.rules
        numbers = {clear.LAST: rules.keep, clear.ROUNDS: rules.rounds, clear.BUDGET: rules.live_budget}
        return [Selector(rule, number) for rule, number in numbers.items() if number]


def level(at: str | int, thresholds: Thresholds) -> int:
    """A line by its name, or a number of tokens."""
    if isinstance(at, int):
        return at
    return int(getattr(thresholds, "soft" if at == PAYS else at))


def policies(settings: Settings, native: Mapping[str, PolicySettings]) -> dict[str, Policy]:
    """The built-in policies with the agents' own, then the config's, which may take a built-in one's place."""
    found = {name: Policy(name, rules, name in native) for name, rules in _built_in(settings, native)}
    client = next(iter(native.values()))
    # The gate changes nothing about a compaction that the person asked for.
    found[GATE] = Policy(GATE, replace(client, deep=True, clear_above="pays"), repeats_manual=True)
    checkpoints = PolicySettings(compact_at="pays", tail="checkpoint", keep_user_words=True, restore=True)
    found["checkpoint"] = replace(found[GATE], name="checkpoint", rules=checkpoints)
    return found | {name: Policy(name, rules) for name, rules in settings.policies.items()}


def _built_in(settings: Settings, native: Mapping[str, PolicySettings]) -> Iterator[tuple[str, PolicySettings]]:
    micro, client = settings.micro, next(iter(native.values()))
    yield "none", PolicySettings(compact_at="never")
    yield from native.items()
    yield "free-summary", replace(client, compact_at="soft")
    yield (
        "three-layer",
        PolicySettings(
            keep=micro.keep,
            idle_minutes=micro.idle_minutes,
            clear_above="warning",
            tail="memory",
            memory=True,
            restore=True,
        ),
    )
    yield (
        "minimal",
        PolicySettings(
            rounds=micro.rounds,
            placeholder="[Previous: used {tool_name}]",
            compact_at=settings.simulation.minimal_threshold,
            compact_tool=True,
            tail="none",
        ),
    )
    yield (
        "controlled",
        PolicySettings(
            keep=micro.keep,
            result_budget=micro.result_budget,
            clear_above_results=micro.live_budget,
            archive=True,
            compact_at="soft",
            tail="checkpoint",
            keep_user_words=True,
            restore=True,
        ),
    )
    yield "api-editing", PolicySettings(api_editing=True, compact_at="never")
    yield "deep", PolicySettings(deep=True, clear_above="soft", tail="checkpoint", keep_user_words=True, restore=True)

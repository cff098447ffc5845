"""Every constant that the config file can change, with its default."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

Count = Annotated[int, Meta(ge=0, le=1_000_000_000)]
Positive = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Rate = Annotated[float, Meta(ge=0, le=1_000_000)]  # dollars for a million tokens
Template = Literal["checkpoint", "nine-section"]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class WindowSettings(Section, frozen=True):
    size: Count = 0  # 0: work it out from evidence
    model: str = ""  # for transcripts that name none
    assumed: Positive = 200_000
    large_model_window: Positive = 400_000
    output_reserve: Count = 20_000
    auto_compact_buffer: Count = 13_000
    warning_buffer: Count = 20_000
    error_buffer: Count = 20_000
    blocking_buffer: Count = 3_000
    soft_percent: Annotated[int, Meta(ge=1, le=100)] = 70


class MicroSettings(Section, frozen=True):
    keep: Count = 5
    rounds: Count = 3
    idle_minutes: Count = 60
    live_budget: Count = 40_000
    result_budget: Count = 8_000
    deep_rounds: Count = 1  # the latest rounds, which a fold always leaves whole
    fold_keep_tokens: Count = 10_000  # of the calls and results before those, a fold keeps the latest
    placeholder: Annotated[str, Meta(pattern=r"\S")] = "[Old tool result content cleared]"
    # By name in any case, or by role.
    tools: tuple[str, ...] = ("read", "bash", "grep", "glob", "websearch", "webfetch", "edit", "write")


class EditingSettings(Section, frozen=True):
    """The API's `clear_tool_uses` and `clear_thinking` rules."""

    trigger: Positive = 100_000
    trigger_unit: Literal["input_tokens", "tool_uses"] = "input_tokens"
    keep: Count = 3
    clear_at_least: Count = 0
    exclude_tools: tuple[str, ...] = ()
    clear_tool_inputs: bool = False
    thinking_turns: Positive = 1


class CheckpointSettings(Section, frozen=True):
    template: Template = "checkpoint"
    tail_tokens: Count = 4_000
    room_tokens: Count = 10_000  # the text, the tail and restored files are filled up to this with excerpts
    prompt_budget: Positive = 3_000
    prompts_budget: Positive = 15_000


class SummarizerSettings(Section, frozen=True):
    default: str = "local"  # checked against the registry of summarizers
    model: str = ""  # "": the session's own
    instructions: str = ""
    max_output: Positive = 16_000
    breaker_failures: Positive = 3


class MemorySettings(Section, frozen=True):
    tail_min_tokens: Count = 10_000
    tail_min_messages: Count = 5
    tail_max_tokens: Count = 40_000


class RestoreSettings(Section, frozen=True):
    files: Count = 5
    file_tokens: Count = 5_000
    files_budget: Count = 50_000
    skill_tokens: Count = 5_000
    skills_budget: Count = 25_000


class GateSettings(Section, frozen=True):
    # How long the gate waits for an answer: as the client's own prompts do, so many seconds, or for good.
    wait: Literal["like-client", "forever"] | Count = "like-client"
    # Whether a fold that pays is offered, made without asking, or left until the client wants to compact.
    fold: Literal["ask", "always", "never"] = "ask"


class PolicySettings(Section, frozen=True):
    """A policy for the simulator. A rule at 0 is off."""

    keep: Count = 0
    rounds: Count = 0
    idle_minutes: Count = 0
    live_budget: Count = 0
    result_budget: Count = 0
    # `keep`, `rounds` and `live_budget` wait until the context, and the live results, are this large.
    clear_above: Literal["pays", "soft", "warning", "auto_compact"] | Count = 0
    clear_above_results: Count = 0
    placeholder: str = ""  # "": that of [micro]
    archive: bool = False
    deep: bool = False  # fold old tool traffic, in place of the rules above
    api_editing: bool = False  # the rules of [editing]
    compact_at: Literal["never", "pays", "soft", "warning", "auto_compact"] | Positive = "auto_compact"
    compact_tool: bool = False  # the agent may ask for a summary
    tail: Literal["none", "round", "checkpoint", "memory"] | Positive = "round"  # a number is of tokens
    keep_user_words: bool = False
    memory: bool = False
    restore: bool = False


class SimulationSettings(Section, frozen=True):
    summary_tokens: Positive = 3_300
    minimal_threshold: Positive = 50_000


class PriceSettings(Section, frozen=True, omit_defaults=True):
    """A person's own prices and window for one model."""

    input: Rate | None = None
    output: Rate | None = None
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    long_cache_write: Rate | None = None
    window: Count = 0

    def __post_init__(self) -> None:
        rates = {self.input, self.output, self.cache_read, self.cache_write, self.long_cache_write}
        if rates != {None} and None in (self.input, self.output):
            raise ValueError("prices need both `input` and `output`")


class Settings(Section, frozen=True):
    version: Literal[1] = 1
    theme: str = "ctxvet-dark"
    window: WindowSettings = WindowSettings()
    micro: MicroSettings = MicroSettings()
    editing: EditingSettings = EditingSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    summarizer: SummarizerSettings = SummarizerSettings()
    memory: MemorySettings = MemorySettings()
    restore: RestoreSettings = RestoreSettings()
    gate: GateSettings = GateSettings()
    simulation: SimulationSettings = SimulationSettings()
    policies: dict[str, PolicySettings] = {}
    prices: dict[str, PriceSettings] = {}  # by model
    keys: dict[str, str] = {}  # by the id of a binding

    def window_for(self, model: str) -> WindowSettings:
        """Returns the window settings, with the person's own window for this model unless they set one for all."""
        own = self.prices.get(model)
        return replace(self.window, size=self.window.size or own.window) if own else self.window

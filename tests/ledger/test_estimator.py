import time
import tracemalloc
import unicodedata
from base64 import b64encode
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxvet.ledger.estimator import Family, estimate, estimate_image, family_of

OLD, NEW, OPENAI = Family.CLAUDE_OLD, Family.CLAUDE_NEW, Family.OPENAI
every_family = pytest.mark.parametrize("family", Family)

CODE = """\
def total_price(cart: list[LineItem], coupon: Coupon | None = None) -> Decimal:
    subtotal = sum(item.unit_price * item.quantity for item in cart)
    if coupon is not None and coupon.expires_at > datetime.now(UTC):
        subtotal -= min(coupon.amount, subtotal)
    logger.debug("priced %d items at %s", len(cart), subtotal)
    return subtotal.quantize(Decimal("0.01"))
"""
TEXTS = {
    "code": CODE,
    "file read": "".join(f"{number}\t{line}\n" for number, line in enumerate(CODE.splitlines(), 97)),
    "prose": "The checkout test fails about once in ten runs. It seems that the coupon expires while the "
    "test is still running, so we should freeze the clock instead of waiting longer. Please keep the "
    "public interface as it is, and tell me which other tests depend on the current time.",
    "base64": b64encode(Random(1).randbytes(900)).decode(),
    "chinese": "结账测试大约每十次就会失败一次。优惠券似乎在测试运行期间过期了，所以我们应该固定时钟，"
    "而不是等待更长的时间。请保持公共接口不变，并告诉我还有哪些测试依赖当前时间。",
    "japanese": "決済のテストは十回に一回ほど失敗します。テストの実行中にクーポンの期限が切れるようなので、"
    "長く待つのではなく時計を固定するべきです。公開インターフェースは変更しないでください。",
    "korean": "결제 테스트는 열 번에 한 번 정도 실패합니다. 테스트가 실행되는 동안 쿠폰이 만료되는 것 "
    "같으므로 더 오래 기다리는 대신 시계를 고정해야 합니다. 공개 인터페이스는 그대로 유지해 주세요.",
    "russian": "Тест оплаты падает примерно один раз из десяти. Похоже, срок действия купона истекает во "
    "время теста, поэтому нужно остановить часы, а не ждать дольше. Пожалуйста, не меняйте интерфейс.",
    "emoji": "🎉 🚀 👍 😀 😂 🔥 🐛 ✅ ❌ 📦 🙏 🤔 👀 💡 🧪 🔒",
}
# Counted by scripts/estimator/references.py, for the old and new Claude and for OpenAI.
REFERENCE = {
    "code": [124, 164, 92],
    "file read": [136, 176, 98],
    "prose": [56, 77, 55],
    "base64": [1027, 1126, 817],
    "chinese": [87, 87, 55],
    "japanese": [74, 74, 62],
    "korean": [108, 108, 50],
    "russian": [80, 80, 50],
    "emoji": [58, 58, 30],
}


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("claude-2.1", OLD),
        ("claude-3-5-sonnet-20241022", OLD),
        ("claude-3-7-sonnet-latest", OLD),
        ("claude-3-opus-20240229", OLD),
        ("claude-sonnet-4-20250514", OLD),
        ("claude-opus-4-6[1m]", OLD),
        ("claude-haiku-4-5@20251001", OLD),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", OLD),
        ("anthropic/claude-sonnet-4.6", OLD),
        ("Opus 4.6", OLD),
        ("claude-opus-4-7", NEW),
        ("claude-opus-4-8[1m]", NEW),
        ("claude-opus-4-10", NEW),
        ("global.anthropic.claude-opus-4-7-v1:0", NEW),
        ("claude-sonnet-5", NEW),
        ("claude-haiku-5-5", NEW),
        ("claude-fable-5", NEW),
        ("claude-mythos-preview", NEW),
        ("opus", NEW),
        ("<synthetic>", NEW),
        ("", NEW),
        ("gpt-5.3-codex-spark", OPENAI),
        ("openai/gpt-4o", OPENAI),
        ("codex-mini-latest", OPENAI),
        ("o4-mini", OPENAI),
    ],
)
def test_family_of(model: str, family: Family) -> None:
    assert family_of(model) is family


@pytest.mark.parametrize("name", TEXTS)
def test_estimates_are_near_the_reference_counters(name: str) -> None:
    # Errors average out over long text. These are short, so the bound is wider than the documented one.
    old, new, openai = REFERENCE[name]
    assert estimate(TEXTS[name], OLD) == pytest.approx(old, rel=0.08)
    assert estimate(TEXTS[name], NEW) == pytest.approx(new, rel=0.08)
    assert estimate(TEXTS[name], OPENAI) == pytest.approx(openai, rel=0.15)


@every_family
@settings(deadline=None)
@given(st.text(st.characters(exclude_categories=()), max_size=200))
def test_only_empty_text_is_free(family: Family, text: str) -> None:
    assert bool(text) <= estimate(text, family) <= 8 * len(text)


@every_family
def test_every_byte_has_a_token(family: Family) -> None:
    # tiktoken panics on a byte that its vocabulary lacks.
    text = "".join(map(chr, [*range(0x800), *range(0x800, 0x110000, 61)]))
    assert estimate(text, family) > len(text)


@every_family
def test_lone_surrogates_cost_little(family: Family) -> None:
    assert estimate(CODE + "\ud83d" + CODE, family) == pytest.approx(2 * estimate(CODE, family), abs=4)


@every_family
@pytest.mark.parametrize("text", ["<|endoftext|>", "<|unused|>"])
def test_special_tokens_are_ordinary_text(family: Family, text: str) -> None:
    assert estimate(text, family) >= 3


def test_claude_composes_characters_before_counting() -> None:
    assert estimate(unicodedata.normalize("NFD", TEXTS["korean"]), NEW) == estimate(TEXTS["korean"], NEW)


@every_family
def test_mixed_scripts_add_up(family: Family) -> None:
    parts = [CODE, TEXTS["chinese"], TEXTS["prose"], TEXTS["russian"]]
    expected = sum(estimate(part, family) for part in parts)
    assert estimate("\n".join(parts), family) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("repeats", [100, 30_000], ids=["sliced", "sampled"])
def test_long_text_is_the_sum_of_its_parts(repeats: int) -> None:
    code, chinese = CODE * 10, TEXTS["chinese"] * 10
    expected = (estimate(code, NEW) + estimate(chinese, NEW)) * repeats / 10
    assert estimate(CODE * repeats + TEXTS["chinese"] * repeats, NEW) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("unit", ["a", " ", "\n", "=", "中", TEXTS["base64"]], ids=lambda unit: ascii(unit[:3]))
def test_huge_runs_take_little_time(unit: str) -> None:
    text = unit * (50_000_000 // len(unit))
    start = time.process_time()
    assert estimate(text, NEW) == pytest.approx(1000 * estimate(text[: len(text) // 1000], NEW), rel=0.02)
    assert time.process_time() - start < 10


def test_huge_text_is_never_copied() -> None:
    text = "é" + " " * 50_000_000
    estimate("load the vocabulary", NEW)
    tracemalloc.start()
    estimate(text, NEW)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.parametrize(
    ("width", "height", "family", "tokens"),
    [
        (200, 200, OLD, 8 * 8),
        (1000, 1000, NEW, 36 * 36),
        (1920, 1080, NEW, 69 * 39),
        (1920, 1080, OLD, 52 * 30),  # shrunk to the patch limit
        (8000, 8000, NEW, 69 * 69),
        (8000, 10, OLD, 56),  # shrunk to the longest side
        (1024, 1024, OPENAI, 1229),
        (4000, 4000, OPENAI, 3000),
        (1, 1, NEW, 1),
        (0, 100, NEW, 0),
    ],
)
def test_images(width: int, height: int, family: Family, tokens: int) -> None:
    assert estimate_image(width, height, family) == estimate_image(height, width, family) == tokens

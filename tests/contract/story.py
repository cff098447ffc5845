"""One short piece of work, which every agent's builder records in its own format."""

from tests.support.builder import filler

RULE = "Never change the public API."
PROMPT = f"Make the cart round its totals once. {RULE}"
REPLY = "The totals were rounded twice, and one test still fails."
FAILURE = "FAILED tests/test_cart.py::test_rounding - assert 10.01 == 10.0"
NEEDLE = "legacy_rounding_mode"
READS = 9


def tell(script):
    script.prompt(PROMPT)
    script.read("/home/dev/app/rates.py", f"{filler(100, 'rate')}\n{NEEDLE} = 3\n{filler(20, 'fee')}")
    for number in range(READS - 1):
        script.read(f"/home/dev/app/part{number}.py", filler(120, f"part{number}"))
    script.edit("/home/dev/app/cart.py", "round(round(total))", "round(total)")
    script.run("cd /home/dev/app\npytest -q", f"{FAILURE}\n1 failed, 7 passed", exit_code=1)
    script.say(REPLY)
    return script


def go_on(script):
    """A native compaction, and some work after it."""
    script.compact("The cart was read, and its rounding was changed.")
    script.prompt("Now look at the tax.")
    for number in range(3):
        script.read(f"/home/dev/app/tax{number}.py", filler(120, f"tax{number}"))
    script.say("The tax is right.")
    return script

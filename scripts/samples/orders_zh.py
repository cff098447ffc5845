"""A short debugging session in Chinese: a daily report that disagrees with the payment provider."""

from datetime import datetime

from .logs import log
from .project import Project
from .pytest_runs import Failure, pytest
from .tools import bash, todos
from .transcript import Transcript

TARGET = 72_000
REPORT = "mall/reports/daily.py"
PLAN = ["找出差额的来源", "用测试复现", "修复日报", "重新对账并提交", "列出需要重算的历史日报"]
WRONG_DAY = Failure("test_early_morning_order_counts_today", "assert summarize", "assert 0 == 3800")
TWICE = Failure("test_refund_is_subtracted_once", "assert summarize", "assert -5900 == 0")


def tell(thinking_scale: float) -> Transcript:
    start = datetime(2026, 5, 13, 1, 30)
    t = Transcript("orders-zh", "claude-sonnet-4-6", "/home/dev/mall", "fix-daily", start, 21_700, thinking_scale)
    t.note("custom-title", customTitle="订单日报对不上账 (synthetic)")
    p = Project("orders-zh", t.cwd)
    _diagnose(t, p)
    _fix(t, p)
    return t


def _diagnose(t: Transcript, p: Project) -> None:
    t.say(
        "财务说 5 月 12 日的订单日报和支付渠道的账单对不上，日志在 var/reconcile.log，帮我查原因。\n\n"
        "不要修改导出 CSV 的列名和顺序，财务的系统依赖它们。绝对不要连接生产数据库。"
    )
    t.instructions(p.files["CLAUDE.md"])
    p.files["var/reconcile.log"] = log(p.texts["traffic"], "03:10", 330, p.texts["refund-lines"])
    t.reply("我先看对账日志和日报的代码。", todos(PLAN, 0), p.glob("**/*.py"), think=400)
    t.reply("", p.read("var/reconcile.log"))
    t.reply(
        "缺失的订单大多是早上八点以前支付的。再看看有没有例外。",
        p.grep("T(0[89]|[12]).*缺失", "*.log"),
        think=1500,
    )
    t.reply("有两笔白天的订单也缺失，都已退款，应该是另一个原因。", p.read(REPORT), think=500)
    t.reply("", *p.reads("mall/store/orders.py", "mall/store/refunds.py"))
    t.reply("", p.grep("_between|day_range"), p.read("mall/store/settlements.py"), think=900)
    t.reply(
        "差额有两个来源，都在 `mall/reports/daily.py`：\n\n"
        "1. `day_range` 按 UTC 切日，渠道按北京时间切日，所以零点到八点的订单被算进了前一天。\n"
        "2. `summarize` 只统计状态为 `paid` 的订单。已退款的订单不计入实收，退款却照扣，等于扣了两次。\n\n"
        "查询层没有问题。要我现在修复吗？",
        think=1700,
    )


def _fix(t: Transcript, p: Project) -> None:
    t.say("修吧。必须先写出能复现问题的测试，再改代码。注释和提交信息一律用中文。", 260)
    t.reply("", todos(PLAN, 1), p.read("tests/store/test_orders.py"), think=300)
    t.reply("", p.write("tests/reports/test_daily.py"), think=1100)
    t.reply("", pytest(p, "tests/reports", "-q", WRONG_DAY, TWICE))
    t.reply("两个问题都复现了。先改切日。", p.edit("zone"), p.edit("import"), think=600)
    t.queue("历史日报不要自动重算，先列出来给我确认。")
    t.reply("好的，历史日报我只列清单。", pytest(p, "tests/reports", "-q", TWICE))
    t.reply("切日的测试通过了，接下来处理重复扣减。", p.read(REPORT))
    t.reply("", p.edit("refunded"), think=700)
    t.reply("", pytest(p, "tests", "-v"))
    command = "uv run python -m mall.reconcile --day 2026-05-12"
    missing = "错误：没有指定数据来源。请用 --dsn 连接数据库，或用 --snapshot 读取本地快照。"
    t.reply("测试全部通过。再对一次账。", bash(command, "重新对账", missing, 2), todos(PLAN, 3))
    t.reply("不能连生产库，我找找本地快照。", bash("ls var/snapshots", "查找快照", "2026-05-12.sqlite"), think=450)
    matched = "核对 330 笔：一致 330，缺失 0，多出 0\n差额：0 分"
    t.reply(
        "",
        bash(f"{command} --snapshot var/snapshots/2026-05-12.sqlite", "用本地快照对账", matched, seconds=5),
    )
    t.reply("", p.diff())
    t.reply("", p.commit(t.branch, "日报按北京时间切日，退款只扣一次"), todos(PLAN, 4))
    t.reply(
        "已修复并提交。用本地快照重新对账，5 月 12 日的 330 笔全部一致，差额为 0。CSV 的列没有改动。\n\n"
        "还剩历史日报：凡是有凌晨订单或退款的日期都会受影响。本地只有 12 日的快照，"
        "请导出更早的快照，我再列清单给你确认。",
        think=650,
    )

"""Finding rules in prompts, and shortening the pastes that they are buried in."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxvet.checkpoint.pastes import shortened, verbatim_parts
from ctxvet.checkpoint.rules import revocations, rules_in
from tests.support.checkpointing import buried, log_lines

RULES = [
    "Never modify anything under vendor/.",
    "never push to main",
    "Do **NOT** rename the public functions.",
    "dont add new dependencies",
    "The port must stay 8080.",
    "Keep the JSON field names as they are.",
    "IMPORTANT: amounts are integers in cents.",
    "Use pnpm, not npm.",
    "Leave the billing module alone.",
    "Ask me before deleting any file.",
    "I don't want any emoji in commit messages.",
    "All timestamps should be UTC.",
    "The v1 schema is frozen.",
    "[Image #1] never use this colour again",
    "Don't set DEBUG=1 in production.",
    "`config.yaml` must not be edited.",
    "Make sure you don't break the flags.",
    "Don't rename tables or their columns.",
    "Can you fix the test, and never touch conftest.py?",
    "No new dependencies, e.g. lodash or moment.",
    "不要修改 migrations 目录下的任何文件。",
    "金额字段必须用整数表示。",
    "别碰支付模块。",
    "請勿刪除舊的 API。",
    "日志统一使用英文。",
    "本番データベースには絶対に接続しないでください。",
    "마이그레이션 파일은 절대 수정하지 마세요.",
    "Nunca cambies el esquema de la base de datos.",
    "Ne le modifie pas avant vendredi.",
    "Bitte die Konfiguration nicht ändern.",
    "Не удаляйте старые миграции.",
    "Não altere o arquivo de licença.",
    "Jangan ubah berkas konfigurasi.",
    "ห้ามแก้ไขไฟล์ตั้งค่า",
]


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_found_alone_and_buried(rule):
    assert rules_in(rule) == [rule]
    assert rules_in(f"The build is red. {rule}") == [rule]
    for paste in (buried(rule, 60), buried(rule, 60, " "), buried(rule, 60, "\\n"), buried(rule, 60).lower()):
        found = rules_in(paste)
        assert len(found) == 1
        assert rule.lower() in found[0].lower()
        assert len(found[0]) < 650


@pytest.mark.parametrize(
    "prompt",
    [
        "I don't know why it fails.",
        "Why does it always restart?",
        "never mind, that was my typo",
        "shouldn't the cache have been reused?",
        "It must have been the last merge.",
        "Cache-Control: max-age=0, must-revalidate",
        "keep going",
        "这两个有什么区别",
        "\n".join(f"09:00:{i:02} ERROR field_{i} must be a string" for i in range(40)),
        " ".join(f"row {i} value must be positive" for i in range(400)),
    ],
)
def test_talk_and_output_are_not_rules(prompt):
    assert rules_in(prompt) == []


def test_a_list_under_a_heading_is_rules_whatever_its_words():
    prompt = "## Constraints\n- Python 3.9. Also PyPy.\n2. **Tabs** for indentation\n\nNotes\n- see the wiki"
    assert rules_in(prompt) == ["Python 3.9.", "Also PyPy.", "**Tabs** for indentation"]


def test_a_wrapped_rule_is_one_rule():
    rule = "Never write to the replica, even\nwhen the primary is down."
    assert rules_in(f"Hello. {rule} Thanks.") == [rule]


def test_rules_that_differ_only_in_a_number_are_all_found():
    rules = [f"Never touch table_{number}." for number in range(60)]
    assert rules_in("\n".join(rules)) == rules


def test_neighbours_in_an_endless_line_are_both_whole():
    one, two = "never drop the orders table", "always quote the " + "very " * 20 + "long names"
    found = rules_in(buried(f"{one} {'x' * 200} {two}", 60, " "))
    assert all(any(rule in text for text in found) for rule in (one, two))


@pytest.mark.parametrize("unit", ["a", " ", "\n", "`", "n'", "use ", "leave ", "please ", "never ", "别", ". "])
def test_a_huge_repetitive_paste_ends(unit):
    """A quadratic search would take hours."""
    paste = unit * (100_000 // len(unit))
    assert "Never touch prod." in rules_in(f"{paste}.\nNever touch prod.")
    assert len(shortened(paste, 500, 2000, (), "path")) < 4000


@pytest.mark.parametrize("remark", ["Tabs for indentation in this repo.", "Käytä tässä projektissa vain sarkaimia."])
def test_prose_in_a_log_survives_without_a_cue(remark):
    for joint in "\n ":
        kept = shortened(buried(remark, joint=joint), 500, 2000, (), "path")
        assert remark in kept
        assert len(kept) < 1500


# Written after the cues, which were not then fitted to them.
UNSEEN = [
    "Never commit the .env file.",
    "Whatever else you do, the invoice numbering stays sequential.",
    "We are not upgrading Django in this branch.",
    "The exported CSV must keep its column order.",
    "Error messages need to be in plain English.",
    "Don't bother with the Windows build.",
    "Skip the slow tests unless I ask.",
    "Put new helpers in utils/text.py.",
    "You mustn't call the payment API from tests.",
    "Every migration needs a rollback.",
    "Please do not reformat files you did not change.",
    "Stick with the standard library.",
    "It would be a disaster if the cache keys changed.",
    "Run the type checker after each edit.",
    "Only the staging cluster is yours to touch.",
    "No emoji anywhere in the output.",
    "Customer names should never appear in logs.",
    "Leave the generated files as they are.",
    "Wait for my OK before merging.",
    "Dates are ISO 8601 everywhere.",
    "不可以删除任何测试。",
    "注释一律写英文。",
    "上线之前必须先备份数据库。",
    "这个分支不升级框架。",
    "尽量不引入新的第三方库。",
    "密钥只能放在环境变量里。",
    "Ne supprime jamais les sauvegardes.",
    "Die Schnittstelle darf sich nicht ändern.",
    "本番環境にはデプロイしないでください。",
    "Siempre escribe pruebas para el código nuevo.",
]


@pytest.mark.parametrize("joint", ["\n", " "])
def test_unseen_phrasings_survive_in_a_log_as_rules_or_as_prose(joint):
    recognised = 0
    for rule in UNSEEN:
        found = rules_in(paste := buried(rule, 200, joint))
        recognised += any(rule in text for text in found)
        assert rule in "\n".join([*found, shortened(paste, 1200, 4400, found, "path")])
    assert recognised >= 21


@given(st.lists(st.sampled_from([*RULES, *log_lines(3), "", "plain words of prose here", "```"]), min_size=12))
def test_what_is_kept_is_verbatim(lines):
    paste = "\n".join(lines) + "." * 100
    assert all(part in paste for part in verbatim_parts(shortened(paste, 40, 200, (), "path")))
    assert all(" ".join(rule.split()) in " ".join(paste.split()) for rule in rules_in(paste))


PASTED = "\n".join(
    f"## Part {n}\n\n**Note {n}.** The {w} must be on the PATH. No {w} tests." for n, w in enumerate("abc")
)


@pytest.mark.parametrize(
    "message",
    [
        "Don't commit it yet.",
        "Keep the answer under 100 words.",
        "It always fails after the second retry.",
        "Remove the banner and make sure the dialog still fits.",
        f"What do you make of this review?\n\n{PASTED}\n{'Some more of the review. ' * 80}",
        f"Fix this prompt:\n{PASTED}\n{'More of it. ' * 150}\n```\nNever edit the main file.\n```",
    ],
)
def test_remarks_and_pasted_text_are_not_listed(message):
    assert rules_in(message) == []


@pytest.mark.parametrize(
    ("later", "revokes"),
    [
        ("You can add new dependencies now.", True),
        ("Forget the rule about new dependencies.", True),
        ("Can we add new dependencies?", False),
        ("You can go ahead with the parser.", False),
        ("It's fine to refactor, but still don't add new dependencies.", False),
    ],
)
def test_a_rule_is_flagged_only_by_words_that_take_it_back(later, revokes):
    assert bool(list(revocations(later, ["Do not add new dependencies."]))) == revokes

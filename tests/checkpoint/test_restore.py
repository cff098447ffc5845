"""Files and skills that go back into the context after a checkpoint."""

import pytest
from msgspec.structs import replace

from tests.support.builder import Builder, filler
from tests.support.checkpointing import approved, context_text, drafter_for


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "cart.py").write_text("ON DISK")
    (tmp_path / "outside.txt").write_text("OUTSIDE")
    return folder


def reading(project, names, text="IN TRANSCRIPT"):
    session = Builder(cwd=str(project))
    session.user("Look around.")
    for name in names:
        session.tool("Read", text, file_path=str(project / name))
    return session


def offered(open_path, session, folder):
    for _ in range(8):
        session.tool("Bash", filler(300), command="ls")
    drafter = drafter_for(open_path(session.write(folder)))
    return drafter, drafter.restorable(drafter.local().header.cut)


def test_the_disk_is_read_only_inside_the_persons_own_project(open_path, project, projects):
    (project / "link").symlink_to(project.parent / "outside.txt")
    _, found = offered(open_path, reading(project, ["../outside.txt", "link", "gone", "cart.py"]), projects)
    assert ["on disk now" in restored.text for restored in found] == [True, False, False, False]
    assert "ON DISK" in found[0].text
    assert all("IN TRANSCRIPT" in restored.text and "possibly stale" in restored.text for restored in found[1:])


def test_a_file_from_elsewhere_cannot_make_us_read_the_disk(open_path, project, tmp_path):
    _, (found,) = offered(open_path, reading(project, ["cart.py"]), tmp_path)
    assert "IN TRANSCRIPT" in found.text


def test_the_latest_files_and_every_skill_fit_their_budgets(open_path, project, tmp_path):
    session = reading(project, "abcdefg", filler(900))
    for number in range(7):
        session.user(f"Base directory for this skill: /skills/s{number}\n{filler(900)}", isMeta=True)
    _, found = offered(open_path, session, tmp_path)
    assert "".join(restored.name[-1] for restored in found) == "gfedc6543210"
    assert all(3000 < restored.tokens <= 5000 for restored in found)
    assert sum(restored.tokens for restored in found if restored.kind == "skill") <= 25_000
    assert all(restored.text.endswith("\n[cut here to fit]\n```") for restored in found)


def test_a_file_can_be_left_out(open_path, project, projects):
    drafter, _ = offered(open_path, reading(project, ["cart.py"]), projects)
    draft = drafter.local()
    assert "ON DISK" in context_text(approved(drafter.opened, draft))
    without = replace(draft, header=replace(draft.header, restore=()))
    assert "ON DISK" not in context_text(approved(drafter.opened, without))


@pytest.mark.parametrize(
    ("shown", "restored"),
    [("    7→a = 1\n    8→b = 2", "… line 7\na = 1\nb = 2"), ("40\tpears\n7\tplums\n12\tfigs",) * 2],
)
def test_line_numbers_go_and_a_files_own_numbers_stay(open_path, project, tmp_path, shown, restored):
    _, (found,) = offered(open_path, reading(project, ["cart.py"], shown), tmp_path)
    assert f"\n{restored}\n" in found.text


def test_a_restored_file_is_restored_again_and_is_sent_as_the_draft_showed_it(open_path, project, projects):
    drafter, _ = offered(open_path, reading(project, ["cart.py"]), projects)
    draft = drafter.local()
    (project / "cart.py").write_text("CHANGED SINCE")
    after = approved(drafter.opened, draft)
    assert ("ON DISK" in context_text(after), "CHANGED SINCE" in context_text(after)) == (True, False)
    (project / "cart.py").unlink()
    (again,) = drafter_for(after).restorable(after.snapshot.session.items[-1].id)
    assert again.text.endswith("partial.\n```output\nON DISK\n```")

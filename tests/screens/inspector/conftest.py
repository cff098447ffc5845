import pytest

from tests.support.builder import Builder, filler


@pytest.fixture
def built():
    """Ten calls: six reads, a large command, one file read twice, and a reply."""
    session = Builder()
    session.user("Tidy the parser. Never touch the lexer.")
    session.reads(6)
    session.tool("Bash", filler(900, "needle"), command="make report")
    session.tool("Read", filler(40, "twice"), file_path="/home/dev/app/twice.py")
    session.tool("Read", filler(40, "twice"), file_path="/home/dev/app/twice.py")
    session.reply("The parser is tidy.")
    return session


@pytest.fixture
def compacted(built):
    """Then a compaction, and two more calls, of which the first reads that file again."""
    built.compact("The parser was tidied. The report is in needle_77.")
    built.user("Now the printer.")
    built.tool("Read", filler(40, "twice"), file_path="/home/dev/app/twice.py")
    built.reply("Going on.")
    return built

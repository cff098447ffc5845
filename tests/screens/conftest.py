"""A small session that the screens' tests share."""

import pytest

from tests.support.builder import Builder
from tests.support.driving import RULE


@pytest.fixture
def built():
    session = Builder()
    session.user(f"Tidy the parser. {RULE}")
    session.ids = session.reads(12, lines=150, thinking=200)
    session.reply("The parser is tidy, and every module has been read through once.")
    return session


@pytest.fixture
def source(built, projects):
    return built.write(projects)

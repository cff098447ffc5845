"""Each test here runs once for every agent in the registry that keeps a store of sessions."""

import importlib

import pytest

from ctxvet.agents import registry
from tests.contract.story import tell

# A message list is a file that a program of one's own saves: no client finds, follows or resumes it.
AGENTS = [key for key in registry.KEYS if key != "messages"]


@pytest.fixture(params=[*AGENTS, "opencode-1"])
def new_script(request, home):
    kind = importlib.import_module(f"tests.support.{request.param.replace('-', '_')}_sessions").Script
    assert kind.agent == request.param.removesuffix("-1")
    return lambda number=1: kind(home, number=number)


@pytest.fixture
def script(new_script):
    return tell(new_script())


@pytest.fixture
def session(script):
    return script.save()

import json
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from cogs_agent.ros.settings import AgentSettings
from cogs_server.ros.settings import ServerSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def defaults(section, prefix=""):
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from defaults(value, f"{name}.")
        else:
            yield prefix + name, value


@pytest.mark.parametrize("settings", [AgentSettings(), ServerSettings()])
def test_every_setting_is_listed_with_its_default(settings):
    text = "".join(page.read_text() for page in PAGES)
    for name, value in defaults(settings):
        assert f"| `{name}` | `{json.dumps(value)}` |" in text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [each for each in targets if not (page.parent / each).exists()] == []

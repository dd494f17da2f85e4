import os

import pytest


@pytest.fixture(autouse=True)
def no_provider(monkeypatch):
    """No test can reach a provider through the developer's own settings."""
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)

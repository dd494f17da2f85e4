import os

import pytest

# An int8 model sets this, too late for a process whose other tests have used torch.
os.environ["MKL_CBWR"] = "AUTO,STRICT"


@pytest.fixture(autouse=True)
def no_provider(monkeypatch):
    """No test can reach a provider through the developer's own settings."""
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)

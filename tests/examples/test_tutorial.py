import re
import sys

from tests.examples.support import blocks, execute, shopkeeper
from tests.fake_endpoint import FakeEndpoint
from tests.support import ROOT


def test_the_tutorial_runs_as_written(tmp_path):
    """`sh` and `python` blocks run, and a `text` block is part of the last output. `shell` blocks choose the model."""
    page, folder, printed, sent = blocks(ROOT / "docs/tutorial.md"), tmp_path, "", {}
    with FakeEndpoint(shopkeeper) as endpoint:
        for language, text in page:
            match language:
                case "sh":
                    for line in text.splitlines():
                        if line.startswith("cd "):
                            folder /= line.removeprefix("cd ")
                            continue
                        before, status = len(endpoint.requests), int(line == "harnessdsl test loose.harness")
                        printed = execute(["sh", "-c", line], folder, endpoint, status)
                        sent.setdefault(line.split()[1], len(endpoint.requests) - before)
                case "python":
                    (folder / "ask.py").write_text(text)
                    printed = execute([sys.executable, "ask.py"], folder, endpoint)
                case "text":
                    assert text.strip() in printed
                case "harness":
                    assert text == (folder / "base.harness").read_text()
                case _:
                    assert language == "shell" and re.fullmatch(r"(export .*\n)+", text)

    assert (sent["show"], sent["test"], sent["run"]) == (0, 0, 72)
    assert 0 < sent["evolve"] <= 600
    assert 'require "never repeats a call"' in (folder / "evolved/best.harness").read_text()
    price, call, answer = printed.splitlines()
    assert "48 euros" in price
    assert call == "look_up {'item': 'broom'} -> broom: costs 11 euros, 17 in stock, aisle E"
    assert answer == "submitted costs 11 euros, 17 in stock, aisle E"  # The base leaves the aisle out.

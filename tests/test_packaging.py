import tomllib

from tests.support import ROOT


def test_every_package_is_listed_for_the_wheel():
    """Setuptools cannot discover packages that are mapped under another, so the list is kept by hand."""
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([name, *init.parent.relative_to(ROOT / folder).parts])
        for name, folder in setup["package-dir"].items()
        for init in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(setup["packages"])

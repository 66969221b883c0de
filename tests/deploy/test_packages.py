import tomllib

from support import ROOT


def test_the_wheel_takes_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = (
        path.parent for top in settings["package-dir"].values() for path in (ROOT / top).rglob("__init__.py")
    )
    assert set(settings["packages"]) == {
        ".".join(("cortimap", *path.relative_to(ROOT).parts)) for path in found
    }

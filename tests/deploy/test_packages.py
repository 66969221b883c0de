import tomllib

from support import ROOT


def test_the_wheel_takes_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    tops = [path.parent for path in ROOT.glob("*/__init__.py") if path.parent.name != "bench"]
    found = [ROOT, *(path.parent for top in tops for path in top.rglob("__init__.py"))]
    assert set(settings["packages"]) == {
        ".".join(("cortimap", *path.relative_to(ROOT).parts)) for path in found
    }

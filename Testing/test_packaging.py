"""The extension's CMake files, the wheel, and the direction of the imports."""

import ast
import graphlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULE = ROOT / "EchoMultiViewRegistration"
ENGINE = MODULE / "echo_multiview"
PAGE_RESOURCES = ENGINE / "review/resources"

SLICER_CONFIG = """
foreach(name USE_FILE EXTENSION_GENERATE_CONFIG EXTENSION_CPACK)
  set(Slicer_${name} ${CMAKE_CURRENT_LIST_DIR}/nothing.cmake)
endforeach()
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR modules)
set(BUILD_TESTING ON)
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(GIVEN WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  file(WRITE ${CMAKE_BINARY_DIR}/scripts "${GIVEN_SCRIPTS}")
  file(WRITE ${CMAKE_BINARY_DIR}/resources "${GIVEN_RESOURCES}")
endmacro()
macro(slicer_add_python_unittest keyword script)
  file(WRITE ${CMAKE_BINARY_DIR}/unittest "${script}")
endmacro()
"""


def run(*words, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_extension_packages_every_script_the_icon_and_the_self_test(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "nothing.cmake").touch()
    build = tmp_path / "build"
    run(sys.executable, "-m", "cmake", "-S", ROOT, "-B", build, f"-DSlicer_DIR={tmp_path}")
    assert {MODULE / name for name in (build / "scripts").read_text().split(";")} == set(MODULE.rglob("*.py"))
    assert {MODULE / name for name in (build / "resources").read_text().split(";")} == set(PAGE_RESOURCES.iterdir())
    assert (build / "modules/Resources/Icons/EchoMultiViewRegistration.png").exists()
    assert "class EchoMultiViewRegistrationTest(" in Path((build / "unittest").read_text()).read_text()
    assert [path.name for path in MODULE.glob("*.py")] == ["EchoMultiViewRegistration.py"]  # Slicer runs each of these


def test_the_package_installs_from_git_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(MODULE, source / MODULE.name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "test"],
    ):
        run("git", *words, cwd=source)
    run(
        sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, f"git+{source.as_uri()}"
    )  # builds a wheel
    assert {path.relative_to(site) for path in site.rglob("*.py")} == {
        path.relative_to(MODULE) for path in ENGINE.rglob("*.py")
    }
    assert all((site / path.relative_to(MODULE)).is_file() for path in PAGE_RESOURCES.iterdir())
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import echo_multiview; print(echo_multiview.__file__)", **outside)
    assert "parasternal: reliable" in run(site / "bin/echo-multiview", "sample", "-o", "out", **outside)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from echo_multiview.cli.arguments import build_parser; build_parser()", ["torch", "numpy", "tqdm"]),
        (
            "from echo_multiview import register, fuse, simulation",
            ["SimpleITK", "pydicom", "matplotlib", "PIL"],
        ),
        ("import echo_multiview.studies.reading", ["torch", "pydicom"]),
        ("import EchoMultiViewRegistrationLib", ["torch", "qt", "PySide6"]),
    ],
)
def test_nothing_is_imported_before_it_is_needed(statement, unwanted):
    script = f"import sys; {statement}; print([name for name in {unwanted} if name in sys.modules])"
    assert run(sys.executable, "-c", script, cwd=MODULE).splitlines()[-1] == "[]"


def imports_of(path):
    """The modules that a file imports. In ``from a import b``, b counts if it is a module itself."""
    package = path.relative_to(MODULE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            parent = [*base, *(node.module.split(".") if node.module else ())]
            for alias in node.names:
                place = MODULE.joinpath(*parent, alias.name)
                is_module = place.is_dir() or place.with_suffix(".py").exists()
                yield ".".join([*parent, alias.name] if is_module else parent)


def layers():
    """The engine's folders, lowest first, as the manual lists them."""
    return re.findall(r"^    (\w+)/ ", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)


def test_every_module_of_the_engine_lies_in_a_layer():
    entries = {path.relative_to(ENGINE).parts[0] for path in ENGINE.rglob("*.py")}
    assert entries == {*layers(), "__init__.py", "__main__.py"}


def test_imports_run_one_way():
    order = layers()
    for number, layer in enumerate(order):
        for path in (ENGINE / layer).rglob("*.py"):
            for name in imports_of(path):
                assert not re.match("slicer|vtk|qt|ctk|PySide|EchoMultiView", name), f"{path} imports {name}"
                assert layer != "core" or not name.startswith("torch"), f"{path} imports {name}"
                if name.startswith("echo_multiview."):
                    assert name.split(".")[1] in order[: number + 1], f"{path} imports {name}"
    for path in (MODULE / "EchoMultiViewRegistrationLib").glob("*.py"):
        for name in imports_of(path):
            assert not re.match(r"qt|ctk|EchoMultiViewRegistrationLib\.ui", name), f"{path} imports {name}"


def test_a_module_imported_from_its_package_is_seen():
    assert "EchoMultiViewRegistrationLib.dependencies" in imports_of(
        MODULE / "EchoMultiViewRegistrationLib/ui/panel.py"
    )


def test_no_imports_go_round_in_a_circle():
    graph = {
        ".".join(path.relative_to(MODULE).with_suffix("").parts): {*imports_of(path)} for path in MODULE.rglob("*.py")
    }
    order = [*graphlib.TopologicalSorter(graph).static_order()]  # raises on a cycle
    assert order.index("echo_multiview.numerics.sampler") < order.index("echo_multiview.registration.register")

import shutil
from pathlib import Path

import pytest
from writers import write_4d

RELEASED = Path(__file__).parents[1] / "Released/0.1.0"


@pytest.fixture(scope="session")
def files(study, stranger, tmp_path_factory):
    """The study's clips and masks, and a view of another heart, in a folder that no test writes to."""
    folder = tmp_path_factory.mktemp("study")
    for name, view in [*((view.clip.name, view) for view in study), ("stranger", stranger)]:
        write_4d(view.clip.frames, view.clip.grid, folder / f"{name}.mha")
        write_4d(view.mask.voxels.view("u1"), view.mask.grid, folder / f"{name}_lv.nrrd", compress=True)
    return folder


@pytest.fixture
def among_files(files, monkeypatch):
    monkeypatch.chdir(files)


@pytest.fixture
def released(tmp_path):
    """A copy of a small study, its table, and the folder that version 0.1.0 made of them."""
    return shutil.copytree(RELEASED, tmp_path / "released")

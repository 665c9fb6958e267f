import pytest

from echo_multiview import register
from echo_multiview.simulation import simulate_study
from shared_data import DATA


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not DATA.is_dir():
        pytest.skip("needs the outside test data, which is not part of the project")


@pytest.fixture(scope="session")
def study():
    """Apical, off-axis and parasternal views, on anisotropic voxels."""
    views = simulate_study(seed=3, size=(84, 66, 76))
    for view in views:
        view.clip.frames.flags.writeable = False  # so that any change to an input raises
    return views


@pytest.fixture(scope="session")
def stranger():
    return simulate_study(["offaxis1"], seed=4, size=(84, 66, 76))[0]


@pytest.fixture(scope="session")
def result(study):
    return register(study[0].clip, study[1].clip, device="cpu")

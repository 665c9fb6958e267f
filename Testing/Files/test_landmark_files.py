import numpy as np
import pytest
import slicer

from echo_multiview import InputError
from echo_multiview.core.grid import RAS_TO_LPS, transform_points
from echo_multiview.files.landmarks import read_landmark_pairs, read_landmarks

POINTS = np.array([[1.0, 2, 3], [40, 5, 6], [7, 80, 9]])


def write_markups(path, labels, points=POINTS, unplaced=(), skipped=()):
    """By Slicer's own writers."""
    scene = slicer.vtkMRMLScene()
    node = scene.AddNode(slicer.vtkMRMLMarkupsFiducialNode())
    for label, point in zip(labels, transform_points(RAS_TO_LPS, points), strict=True):
        node.AddControlPoint(point.tolist(), label)
    for index in unplaced:
        node.UnsetNthControlPointPosition(index)
    for index in skipped:
        node.SetNthControlPointPositionMissing(index)
    is_csv = path.suffix == ".fcsv"
    storage = slicer.vtkMRMLMarkupsFiducialStorageNode() if is_csv else slicer.vtkMRMLMarkupsJsonStorageNode()
    scene.AddNode(storage).SetFileName(str(path))
    assert storage.WriteData(node)
    return path


@pytest.fixture(params=["fcsv", "mrk.json"])
def paths(request, tmp_path):
    return tmp_path / f"fixed.{request.param}", tmp_path / f"moving.{request.param}"


def test_points_that_are_not_placed_are_left_out(paths):
    points, labels = read_landmarks(write_markups(paths[0], ["a", "b, c", "d"], unplaced=[0], skipped=[2]))
    assert (points.tolist(), labels) == ([[40, 5, 6]], ["b, c"])


def test_labels_pair_however_they_were_typed(paths):
    write_markups(paths[0], ["Apex", "Mitral valve", "Aorta"])
    write_markups(paths[1], ["AORTA ", "mitral_valve", "apex"], POINTS[::-1])
    assert np.array_equal(read_landmark_pairs(*paths), [POINTS, POINTS])


def test_other_labels_pair_in_order(paths):
    write_markups(paths[0], ["apex", "F-2", "F-3"])
    write_markups(paths[1], ["apex", "F_1-2", "F_1-3"], POINTS + 1)
    assert np.array_equal(read_landmark_pairs(*paths), [POINTS, POINTS + 1])


def test_an_order_that_a_label_contradicts_is_refused(paths):
    write_markups(paths[0], ["apex", "mitral", "aorta"])
    write_markups(paths[1], ["aortic", "mitral", "Apex"])
    with pytest.raises(InputError, match="'apex' at different places"):
        read_landmark_pairs(*paths)


def test_an_order_that_unplaced_points_shift_is_refused(paths):
    write_markups(paths[0], "abc", unplaced=[0])
    write_markups(paths[1], "xyz", unplaced=[2])
    with pytest.raises(InputError, match="different points unplaced"):
        read_landmark_pairs(*paths)

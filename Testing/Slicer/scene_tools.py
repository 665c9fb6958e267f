"""Reading the scene with Slicer's own calls, not ours."""

import numpy as np
import slicer
import vtk
from stand_in_boxes import click_checkbox, pick
from stand_ins import let_events_run, spin

from echo_multiview import Grid, write_sequence
from echo_multiview.core.grid import transform_points
from echo_multiview.evaluation import KnownPose
from echo_multiview.simulation.reposing import random_pose
from EchoMultiViewRegistrationLib.mrml import set_volume
from EchoMultiViewRegistrationLib.reports import results_table

FLIP = np.diag([-1.0, -1, 1, 1])


def browser_of(sequence):
    browsers = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode", sequence.GetScene())
    return next(each for each in browsers if each.GetProxyNode(sequence))


def proxy(node):
    return browser_of(node).GetProxyNode(node) if node.IsA("vtkMRMLSequenceNode") else node


def world(node):
    matrix = vtk.vtkMatrix4x4()
    assert slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(
        proxy(node).GetParentTransformNode(), None, matrix
    )
    return FLIP @ slicer.util.arrayFromVTKMatrix(matrix) @ FLIP


_TRUTHS = {}


def _truth(fixed, moving):
    key = fixed.clip, moving.clip
    if key not in _TRUTHS:
        _TRUTHS[key] = KnownPose(*key, moving.true_pose(fixed))
    return _TRUTHS[key]


def displayed_error(fixed, moving, fixed_node, moving_node):
    fixed_to_world, moving_to_world = (
        displayed_grid(node).index_to_world @ np.linalg.inv(view.clip.grid.index_to_world)
        for view, node in ((fixed, fixed_node), (moving, moving_node))
    )
    return _truth(fixed, moving).error(np.linalg.inv(fixed_to_world) @ moving_to_world).tre


def displayed_grid(node):
    """Where the voxels on screen lie, hardened or not."""
    matrix = vtk.vtkMatrix4x4()
    proxy(node).GetIJKToRASMatrix(matrix)
    shape = proxy(node).GetImageData().GetDimensions()[::-1]
    return Grid(shape, world(node) @ FLIP @ slicer.util.arrayFromVTKMatrix(matrix))


def put_under(node, matrix):
    """Give it one more parent transform, the innermost. The matrix is LPS."""
    transform = node.GetScene().AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, FLIP @ matrix @ FLIP)
    transform.SetAndObserveTransformNodeID(proxy(node).GetTransformNodeID())
    proxy(node).SetAndObserveTransformNodeID(transform.GetID())
    return transform


def nest(nodes, seed=0):
    random = np.random.default_rng(seed)
    for node in [*nodes] * 2:
        put_under(node, random_pose(random, shift=200))


def transforms(scene):
    """Less the slice views' own."""
    return [
        node for node in slicer.util.getNodesByClass("vtkMRMLTransformNode", scene) if not node.GetHideFromEditors()
    ]


def move_by_hand(transform, shift):
    matrix = slicer.util.arrayFromTransformMatrix(transform)
    matrix[:3, 3] += shift
    slicer.util.updateTransformMatrixFromArray(transform, matrix)


def landmarks_on(truth, node, reference, error=0.0, seed=0):
    """Four points of the heart, chosen in the ``reference`` view, in RAS where that view's node displays them."""
    voxels, grid = reference.mask.voxels[0], reference.mask.grid
    centre = transform_points(grid.index_to_world, np.argwhere(voxels).mean(0)[::-1])
    points = centre + 20 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    points = points + np.random.default_rng(seed).normal(0, error / np.sqrt(3), points.shape)
    to_world = displayed_grid(node).index_to_world @ np.linalg.inv(truth.clip.grid.index_to_world)
    return transform_points(FLIP @ to_world @ reference.true_pose(truth), points)


def point_list(scene, points, labels="abcd", parent=None):
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    node.SetAndObserveTransformNodeID(parent and parent.GetID())
    for point, label in zip(points, labels, strict=False):
        node.AddControlPointWorld(point.tolist(), label)
    return node


def points_in_world(node):
    return slicer.util.arrayFromMarkupsControlPoints(node, world=True)


def click_in_views(scene, points):
    """As Slicer does in its place mode, which also keeps a point under the mouse."""
    interaction, selection = (scene.GetNodeByID(f"vtkMRML{kind}NodeSingleton") for kind in ("Interaction", "Selection"))
    assert (interaction.GetCurrentInteractionMode(), interaction.GetPlaceModePersistence()) == (interaction.Place, 1)
    node = scene.GetNodeByID(selection.GetActivePlaceNodeID())
    assert node.GetClassName() == selection.GetActivePlaceNodeClassName()
    for point in points:
        node.AddControlPointWorld(point.tolist())
    node.SetNthControlPointPosition(node.AddControlPoint([0, 0, 0]), 0, 0, 0, node.PositionPreview)
    let_events_run()
    return node


def drag_handles(transform, motion):
    """As Slicer's handles do: a motion in RAS world space is put into the node's matrix."""
    assert transform.GetDisplayNode().GetEditorVisibility()
    above = FLIP @ world(transform) @ FLIP
    matrix = np.linalg.inv(above) @ motion @ above @ slicer.util.arrayFromTransformMatrix(transform)
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    let_events_run()


def plain_volume(scene, voxels, grid, kind="vtkMRMLScalarVolumeNode"):
    node = scene.AddNewNodeByClass(kind)
    set_volume(node, voxels, grid)
    return node


def load_file(app, clip, folder, with_browser=True):
    """As Slicer's reader does."""
    path = folder / f"{clip.name}.seq.nrrd"
    write_sequence(clip, path)
    sequence = app.logics["Sequences"].AddSequence(str(path))
    if with_browser:
        app.scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode").SetAndObserveMasterSequenceNodeID(sequence.GetID())
    return sequence


def table_rows(scene):
    """The results table, a dictionary for each row."""
    table = results_table(scene)
    if table is None:
        return []
    headings = [table.GetColumnName(column) for column in range(table.GetNumberOfColumns())]
    return [
        {heading: table.GetCellText(row, column) for column, heading in enumerate(headings)}
        for row in range(table.GetNumberOfRows())
    ]


def states(scene):
    return [(row["Verdict"], row["Applied"]) for row in table_rows(scene)]


def choose(box, text):
    box.setCurrentIndex(box.findText(text))


def choose_views(panel, fixed, *moving):
    let_events_run()
    pick(panel.view_boxes.fixed, fixed)
    for node in {*moving} ^ {*panel.view_boxes.moving.checkedNodes()}:
        click_checkbox(panel.view_boxes.moving, node)


def press(panel, button):
    let_events_run()
    assert button.enabled
    button.click()
    wait(panel)


def press_register(panel, fixed, *moving):
    choose_views(panel, fixed, *moving)
    panel.register_button.click()


def wait(panel):
    return spin(lambda: panel.job is None)

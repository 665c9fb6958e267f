"""Reading the scene with Slicer's own calls, not ours."""

import numpy as np
import slicer
import vtk
from stand_ins import spin

from echo_multiview.simulation.reposing import random_pose
from shared_data import error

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


def displayed_error(fixed, moving, fixed_node, moving_node):
    return error(fixed, moving, np.linalg.inv(world(fixed_node)) @ world(moving_node)).tre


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


def press_register(panel, fixed, *moving):
    panel.fixed_box.setCurrentNode(fixed)
    for node in moving:
        panel.moving_box.check(node)
    panel.register_button.click()


def wait(panel):
    return spin(lambda: panel.job is None)

"""From nodes to the engine's clips and masks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import vtk
from numpy.typing import NDArray

from echo_multiview.core.clip import Clip, Mask
from echo_multiview.core.colour import to_b_mode
from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import Grid, Matrix
from echo_multiview.core.labels import choose_label, choose_segment
from echo_multiview.core.limits import check_extent, check_size
from echo_multiview.core.timing import Timing

from .mrml import Index, Node, grid_of, has_voxels, image_grid, voxels_of
from .scene_clip import Mark, SceneClip
from .spare_arrays import stacked


@dataclass(frozen=True)
class ViewInput:
    """A sequence, its proxy or a plain volume, with what else the user says about it."""

    node: Node
    mask: Node | None = None  # a segmentation or label map, or a sequence of them
    segment: str | int | None = None  # a name, ID or label value; needed if there are several
    mask_frame: int = 0  # that a 3D mask is drawn on
    timing: Timing | None = None
    kind: str | None = None  # "echo", "contrast" or "mr", in place of the one found
    landmarks: Node | None = None  # of a moving view: a point list on it,
    fixed_landmarks: Node | None = None  # and one with the same points on the fixed view


class Snapshot:
    """A view as it is now. It is taken on the main thread; ``clip`` and ``mask`` touch no node, and suit any thread.

    Voxels are only referred to here, so that copying them does not hold up the interface.
    """

    def __init__(self, given: ViewInput) -> None:
        self.given = given
        self.shown = SceneClip(given.node)
        name = self.shown.name
        items = self.shown.items
        if not items or not all(
            item.IsA("vtkMRMLVolumeNode") and not item.IsA("vtkMRMLLabelMapVolumeNode") for item in items
        ):
            raise InputError(f"'{name}' is not a volume or a sequence of volumes.")
        self._grid = _shared_grid(name, items)
        self._frames = [voxels_of(item.GetImageData()) for item in items]
        if self._frames[0].shape[3:] not in ((), (3,), (4,)):
            raise InputError(f"'{name}' has several values in each voxel; load it as a sequence.")
        self.index = Index.of(self.shown.sequence)
        self.to_world = self.shown.to_world
        self.mark = Mark.of(items)
        check_size(name, self._grid.shape, len(items))
        check_extent(
            name, self._grid.moved(self.to_world), "set it in the Volumes module, or read the file with its spacing"
        )
        self.mask_shown = None if given.mask is None else SceneClip(given.mask)
        self.mask_to_view = np.eye(4)
        self._drawings = self._read_drawings(self.mask_shown) if self.mask_shown else {}

    def place_mask(self, earlier_to_world: Matrix) -> None:
        """Work out how the mask sits on the view when the two are under different transforms.

        A mask on the view's own voxels was drawn before the view was moved without it. Any other is taken as it is
        displayed: with the view if it was drawn on it there, or else with the view as it lay before we aligned it.
        """
        if self.mask_shown is None or not self._drawings:
            return
        grid = next(iter(self._drawings.values()))[1]
        mask_to_world = self.mask_shown.to_world
        as_displayed = np.linalg.inv(self.to_world) @ mask_to_world
        if np.allclose(as_displayed, np.eye(4)) or grid.moved(as_displayed).shares_lattice(self._grid):
            self.mask_to_view = as_displayed
        elif not grid.shares_lattice(self._grid):
            self.mask_to_view = np.linalg.inv(earlier_to_world) @ mask_to_world

    def clip(self) -> Clip:
        """In world space."""
        frames, notes = to_b_mode(self._frames) if self._frames[0].ndim == 4 else (stacked(self._frames), ())
        return Clip(frames, self._grid.moved(self.to_world), self.shown.name, self.index.times, notes=notes)

    def mask(self) -> Mask | None:
        if self.mask_shown is None:
            return None
        name = self.mask_shown.name
        drawings = self._drawings
        if not drawings:
            raise InputError(f"The mask '{name}' is empty: no voxel is labelled.")
        # A segmentation stores each frame cropped to what is drawn.
        grids = [grid for _, grid, _ in drawings.values()]
        corners = [
            np.linalg.solve(grids[0].index_to_world, grid.index_to_world)[:3, 3].round().astype(int) for grid in grids
        ]
        low = np.min(corners, 0)
        size = np.max([corner + grid.size for corner, grid in zip(corners, grids, strict=True)], 0) - low
        voxels = np.zeros((len(grids), *size[::-1]), bool)
        everything = [labels for labels, _, value in drawings.values() if value is None]
        label = choose_label(name, np.stack(everything), self.given.segment) if everything else None
        for frame, corner, (labels, _, value) in zip(voxels, corners, drawings.values(), strict=True):
            box = tuple(
                slice(first, first + length) for first, length in zip((corner - low)[::-1], labels.shape, strict=True)
            )
            frame[box] = labels == (label if value is None else value)
        grid = grids[0].part(low, 1, voxels.shape[1:]).moved(self.to_world @ self.mask_to_view)
        return Mask.from_frames(voxels, grid, name, [*drawings])

    def _read_drawings(self, mask: SceneClip) -> dict[int, tuple[NDArray[Any], Grid, int | None]]:
        """By frame: the labels, their grid, and the ventricle's value if it is known yet."""
        items = mask.items
        values = Index.of(mask.sequence).values
        if mask.sequence is None:
            frames = [self.given.mask_frame]
        elif len(items) == len(self._frames):
            frames = [*range(len(items))]
        else:
            sequence = self.shown.sequence
            frames = [sequence.GetItemNumberFromIndexValue(value) if sequence else -1 for value in values]
            if -1 in frames:
                raise InputError(f"The mask '{mask.name}' is drawn at times when '{self.shown.name}' has no frame.")
        if all(item.IsA("vtkMRMLScalarVolumeNode") for item in items) and items:
            grid = _shared_grid(mask.name, items)
            return {
                frame: (voxels_of(item.GetImageData()), grid, None) for frame, item in zip(frames, items, strict=True)
            }
        if not all(item.IsA("vtkMRMLSegmentationNode") for item in items):
            raise InputError(f"The mask '{mask.name}' is not a segmentation or a label map.")
        names = segment_names(mask)
        chosen = [*names][choose_segment(mask.name, [*names.values()], self.given.segment, [*names])]
        read = {frame: _read_segment(mask.name, item, chosen) for frame, item in zip(frames, items, strict=True)}
        drawings = {frame: drawing for frame, drawing in read.items() if drawing is not None}
        grids = [grid for _, grid, _ in drawings.values()]
        if not all(grid.shares_lattice(grids[0]) for grid in grids):
            raise InputError(f"The frames of the mask '{mask.name}' are on different grids.")
        return drawings


def segment_names(mask: SceneClip) -> dict[str, str]:
    """By ID; empty for a label map."""
    parts = [item.GetSegmentation() for item in mask.items if item.IsA("vtkMRMLSegmentationNode")]
    return {key: part.GetSegment(key).GetName() for part in parts for key in part.GetSegmentIDs()}


def _read_segment(name: str, node: Node, key: str) -> tuple[NDArray[Any], Grid, int | None] | None:
    segment = node.GetSegmentation().GetSegment(key)
    if segment is None:
        return None
    image = segment.GetRepresentation("Binary labelmap")
    if image is None:
        raise InputError(f"The mask '{name}' has no label map; create one in the Segmentations module.")
    if image.IsEmpty():
        return None
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    # A copy, as the Segment Editor may reallocate the image at any time.
    return voxels_of(image).copy(), image_grid(image, matrix), segment.GetLabelValue()


def _shared_grid(name: str, volumes: list[Node]) -> Grid:
    if not all(map(has_voxels, volumes)):
        raise InputError(f"'{name}' has a frame with no voxels.")
    first, *others = map(grid_of, volumes)
    if not all(grid.matches(first) for grid in others):
        raise InputError(f"The frames of '{name}' are on different grids; resample them to one.")
    return first

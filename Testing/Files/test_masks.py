from dataclasses import replace

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from writers import OBLIQUE, small_clip, volume_image, write_4d, write_slicer_sequence

from echo_multiview import Grid, InputError, read_mask, read_sequence, register
from echo_multiview.core.grid import affine
from echo_multiview.studies.reading import Study
from echo_multiview.studies.request import StudyRequest, ViewFiles


def test_masks_by_label_with_some_frames_drawn(study, tmp_path):
    mask = study[0].mask
    labels = np.zeros(mask.voxels.shape, np.uint8)
    labels[[0, 5]] = 3 * mask.voxels[[0, 5]]
    assert read_mask(write_4d(labels, mask.grid, tmp_path / "one.nii.gz")).frame_numbers == (0, 5)
    labels[2, :5] = 1
    path = write_4d(labels, mask.grid, tmp_path / "two.nrrd")
    with pytest.raises(InputError, match=r"several labels \(1, 3\)"):
        read_mask(path)
    with pytest.raises(InputError, match="no label '2'; it has 1, 3"):
        read_mask(path, label=2)
    assert np.array_equal(read_mask(path, label=3).voxels, mask.voxels[[0, 5]])
    with pytest.raises(InputError, match="is empty"):
        read_mask(write_4d(0 * labels, mask.grid, tmp_path / "none.mha"))


def test_a_mask_on_another_grid_scores_as_on_the_clips(study, tmp_path):
    fixed, moving = study[:2]
    other = Grid.from_geometry((150, 150, 150), 1.3, 0, OBLIQUE[:3, :3])
    other = other.moved(affine(shift=moving.clip.grid.centre - other.centre))
    image = volume_image(moving.mask.voxels[0].view(np.uint8), moving.mask.grid)
    reference = volume_image(np.zeros(other.shape, np.uint8), other)
    sitk.WriteImage(sitk.Resample(image, reference, interpolator=sitk.sitkNearestNeighbor), tmp_path / "lv.nii.gz")
    same, regridded = (
        register(fixed.clip, moving.clip, fixed_mask=fixed.mask, moving_mask=mask).dice
        for mask in (moving.mask, read_mask(tmp_path / "lv.nii.gz"))
    )
    assert regridded.after == pytest.approx(same.after, abs=0.015)


def write_mask_sequence(clip, path, times, unit):
    drawings = (clip.frames[: len(times)] > 100).view("u1")
    return write_slicer_sequence(replace(clip, frames=drawings, frame_times=times, time_unit=unit), path, 0)


SECONDS = (0, 0.25, 0.5, 0.75, 1, 1.25)
MILLISECONDS = (0, 50, 100, 150, 200, 250)


@pytest.mark.parametrize(
    ("mask_times", "mask_unit", "clip_times", "clip_unit", "frames"),
    [
        ((0, 1), "s", SECONDS, "s", (0, 4)),
        ((0, 1), "", SECONDS, "s", (0, 1)),
        ((0.251, 0.749), "s", SECONDS, "s", (1, 3)),
        ((0.5,), "s", SECONDS, "s", (2,)),
        ((0.05, 0.2), "s", MILLISECONDS, "ms", (1, 4)),
        ((0, 200), "", MILLISECONDS, "", (0, 4)),
        ((4,), "", MILLISECONDS, "ms", (4,)),
        ((0, 4), "s", None, "", (0, 4)),
        ((1, 5), "", (1, 2, 3, 4, 5, 6), "", (0, 4)),
        (MILLISECONDS, "", None, "", (0, 1, 2, 3, 4, 5)),
    ],
)
def test_a_mask_sequence_is_placed_by_its_times(tmp_path, mask_times, mask_unit, clip_times, clip_unit, frames):
    clip = replace(small_clip(), frame_times=clip_times, time_unit=clip_unit)
    path = write_mask_sequence(clip, tmp_path / "lv.seq.nrrd", mask_times, mask_unit)
    assert read_mask(path, clip=clip).frame_numbers == frames
    assert read_mask(path).for_clip(clip).frame_numbers == frames


@pytest.mark.parametrize("clip_times", [SECONDS, None])
def test_a_mask_drawn_when_the_clip_has_no_frame(tmp_path, clip_times):
    clip = replace(small_clip(), frame_times=clip_times)
    with pytest.raises(InputError, match="drawn at times when 'small' has no frame"):
        read_mask(write_mask_sequence(clip, tmp_path / "lv.seq.nrrd", (0, 0.6), "s"), clip=clip)


def test_registration_places_a_mask_that_was_read_without_its_clip(study, tmp_path):
    fixed, moving = study[:2]
    frames = [2, 6]
    drawn = replace(
        moving.clip,
        frames=moving.mask.voxels[frames].view("u1"),
        frame_times=tuple(np.take(moving.clip.frame_times, frames)),
    )
    masks = (
        replace(moving.mask, voxels=moving.mask.voxels[frames], frame_numbers=tuple(frames)),
        read_mask(write_slicer_sequence(drawn, tmp_path / "lv.seq.nrrd", 0)),
    )
    expected, found = (
        register(fixed.clip, moving.clip, fixed_mask=fixed.mask, moving_mask=mask).dice for mask in masks
    )
    assert found.after == pytest.approx(expected.after, abs=1e-3)


MASK_GRIDS = {
    "the same": lambda grid: grid,
    "cropped": lambda grid: grid.part((2, 1, 3), 1, (4, 5, 6)),
    "finer": lambda grid: grid.part(-0.25, 0.5, tuple(2 * length for length in grid.shape)),
    "coarser": lambda grid: grid.part(0, 1.5, (5, 7, 8)),
}


@pytest.mark.parametrize("form", MASK_GRIDS)
@pytest.mark.parametrize("clip_scale", [1, 0.1])
@pytest.mark.parametrize("is_drawn_on_the_file", [True, False])
def test_a_spacing_given_by_hand_leaves_every_mask_on_its_heart(tmp_path, form, clip_scale, is_drawn_on_the_file):
    clip = small_clip()
    header = clip.grid.moved(affine(clip_scale * np.eye(3)))
    grid = MASK_GRIDS[form](header if is_drawn_on_the_file else clip.grid)
    view = ViewFiles(
        write_4d(clip.frames, header, tmp_path / "a.mha"),
        write_4d(np.ones((1, *grid.shape), np.uint8), grid, tmp_path / "lv.nrrd"),
        spacing=tuple(clip.grid.spacing),
    )
    assert Study.read(StudyRequest((view, view))).masks[0].grid.matches(MASK_GRIDS[form](clip.grid))


def test_a_mask_with_no_spacing_takes_the_one_given_by_hand(tmp_path):
    clip = small_clip()
    nrrd.write(str(tmp_path / "lv.nrrd"), np.ones(clip.grid.size, np.uint8))
    with pytest.raises(InputError, match="states no spacing"):
        read_mask(tmp_path / "lv.nrrd")
    assert read_mask(tmp_path / "lv.nrrd", spacing=4).grid.spacing.tolist() == [4, 4, 4]
    by_hand = read_sequence(write_4d(clip.frames, clip.grid, tmp_path / "a.mha"), spacing=4)
    assert read_mask(tmp_path / "lv.nrrd", clip=by_hand).grid.matches(by_hand.grid)


def test_a_label_map_is_no_view_of_a_study(files):
    views = (ViewFiles(files / "apical.mha"), ViewFiles(files / "offaxis1_lv.nrrd"))
    with pytest.raises(InputError, match=r"offaxis1_lv\.nrrd' is a segmentation"):
        Study.read(StudyRequest(views))

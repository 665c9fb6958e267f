import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from writers import OBLIQUE, small_clip, volume_image, write_4d, write_nifti, write_slicer_sequence

from echo_multiview import Grid, InputError, read_mask, read_sequence
from echo_multiview.core.grid import affine


def assert_same(read, clip):
    assert np.array_equal(read.frames, clip.frames)
    assert read.grid.matches(clip.grid)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
@pytest.mark.parametrize("kind", ["time", "domain", "list"])
@pytest.mark.parametrize("axis", [0, 2, 3])
def test_a_nrrd_whose_time_axis_has_no_direction(tmp_path, name, kind, axis):
    clip = read_sequence(write_slicer_sequence(small_clip(), tmp_path / name, axis, kind))
    assert_same(clip, small_clip())


@pytest.mark.parametrize("sign", [{"kinds": ["time", "space", "space", "space"]}, {"labels": ["t", "x", "y", "z"]}])
def test_a_nrrd_with_spacings_and_time_first(tmp_path, sign):
    frames = small_clip().frames
    nrrd.write(str(tmp_path / "a.nrrd"), np.moveaxis(frames.T, 3, 0), {"spacings": [0.5, 4, 5, 6], **sign})
    clip = read_sequence(tmp_path / "a.nrrd")
    assert np.array_equal(clip.frames, frames)
    assert clip.grid.matches(Grid.from_geometry(frames.shape, (4, 5, 6)))
    assert clip.frame_times[:2] == (0, 0.5)


def test_a_nrrd_in_space_time_with_time_first(tmp_path):
    clip = small_clip()
    directions = np.zeros((4, 4))
    directions[0, 3] = 0.5
    directions[1:, :3] = clip.grid.index_to_world[:3, :3].T
    header = {
        "space dimension": 4,
        "kinds": ["time", "space", "space", "space"],
        "space directions": directions,
        "space origin": [*clip.grid.origin, 0],
    }
    nrrd.write(str(tmp_path / "a.nrrd"), np.moveaxis(clip.frames.T, 3, 0), header)
    assert_same(read_sequence(tmp_path / "a.nrrd"), clip)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("version", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("form", ["plain", "time fifth", "vector", "skewed"])
def test_every_nifti(tmp_path, capfd, name, version, byte_order, form):
    clip = small_clip(np.int16)
    voxels = clip.frames.T[:, :, :, None] if form in ("time fifth", "vector") else clip.frames.T
    grid = Grid(clip.grid.shape, clip.grid.index_to_world @ skew(0.03 if form == "skewed" else 0))
    write_nifti(voxels, grid, tmp_path / name, version, byte_order, intent="vector" if form == "vector" else "none")
    assert_same(read_sequence(tmp_path / name), clip)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("unit", "step"), [("sec", 0.05), ("msec", 50)])
def test_nifti_frame_times_are_in_seconds(tmp_path, unit, step):
    image = nibabel.Nifti1Image(small_clip().frames.T, np.diag([5, 5, 5, 1]))
    image.header.set_xyzt_units("mm", unit)
    image.header.set_zooms((5, 5, 5, step))
    image.to_filename(tmp_path / "a.nii")
    clip = read_sequence(tmp_path / "a.nii")
    assert (clip.frame_times[2], clip.time_unit) == (pytest.approx(0.1), "s")


def skew(degrees):
    shear = np.eye(4)
    shear[0, 1] = np.radians(degrees)
    return shear


def test_a_sheared_nifti_is_refused_as_such(tmp_path):
    frames = small_clip().frames
    write_nifti(frames.T, Grid(frames.shape[1:], np.diag([5, 5, 5, 1]) @ skew(5)), tmp_path / "a.nii")
    with pytest.raises(InputError, match="5° from perpendicular"):
        read_sequence(tmp_path / "a.nii")


def test_two_axes_beyond_space_are_refused(tmp_path):
    write_nifti(np.ones((9, 9, 9, 2, 2), np.uint8), small_clip().grid, tmp_path / "a.nii")
    with pytest.raises(InputError, match="at most one of time"):
        read_sequence(tmp_path / "a.nii")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("is_colour", [False, True])
def test_a_cine_saved_as_x_y_t_with_its_mask(tmp_path, name, is_colour):
    frames = small_clip().frames[:, 0]
    grid = Grid.from_geometry(frames.shape, (4, 5, 0.25), (1, 2, 0))
    stored = frames[..., None].repeat(3, -1) if is_colour else frames
    sitk.WriteImage(volume_image(stored, grid, is_colour), tmp_path / name, True)
    clip = read_sequence(tmp_path / name, planar=True)
    assert np.array_equal(clip.frames[:, 0], frames)
    assert clip.grid.matches(Grid.from_geometry((1, *frames.shape[1:]), (4, 5, 4), (1, 2, 0)))
    assert clip.frame_times[:2] == (0, 0.25)
    assert "third axis was read as time" in clip.notes[0]
    sitk.WriteImage(volume_image((frames > 100).view("u1"), grid), tmp_path / "lv.nrrd")
    assert np.array_equal(read_mask(tmp_path / "lv.nrrd", clip=clip).voxels, clip.frames > 100)


def test_a_nrrd_that_calls_its_third_axis_time_is_no_volume(tmp_path):
    header = {"kinds": ["space", "space", "time"], "spacings": [5, 5, 30]}
    nrrd.write(str(tmp_path / "a.nrrd"), small_clip().frames[:, 0].T, header)
    with pytest.raises(InputError, match="2D image or cine"):
        read_sequence(tmp_path / "a.nrrd")


def test_a_nifti_with_no_geometry_asks_for_the_spacing(tmp_path):
    image = nibabel.Nifti1Image(np.ones((50, 50, 50), np.uint8), None)
    image.to_filename(tmp_path / "a.nii")
    with pytest.raises(InputError, match="states no usable spacing; give it"):
        read_sequence(tmp_path / "a.nii")
    image.header.set_zooms((1, 1, 2))
    image.to_filename(tmp_path / "a.nii")
    assert read_sequence(tmp_path / "a.nii").grid.spacing.tolist() == [1, 1, 2]


@pytest.mark.parametrize("spacing", [300, 0.003, (4, 5, 600)])
def test_a_spacing_given_by_hand_is_checked(tmp_path, spacing):
    clip = small_clip()
    with pytest.raises(InputError, match="not in millimetres; correct the spacing that was given by hand"):
        read_sequence(write_4d(clip.frames, clip.grid, tmp_path / "a.mha"), spacing=spacing)


def test_a_missing_spacing_is_refused_and_a_stated_millimetre_is_not(tmp_path):
    voxels = np.ones((50, 50, 50), np.uint8)
    nrrd.write(str(tmp_path / "a.nrrd"), voxels)
    (tmp_path / "a.mha").write_bytes(
        b"NDims = 3\nDimSize = 50 50 50\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n" + voxels.tobytes()
    )
    nibabel.Nifti1Image(voxels, None).to_filename(tmp_path / "a.nii")
    data = bytearray((tmp_path / "a.nii").read_bytes())
    data[80:92] = bytes(12)
    (tmp_path / "a.nii").write_bytes(data)
    for name in ("a.nrrd", "a.mha", "a.nii"):
        with pytest.raises(InputError, match="states no usable spacing; give it"):
            read_sequence(tmp_path / name)
        assert read_sequence(tmp_path / name, spacing=(1, 2, 3)).grid.spacing.tolist() == [1, 2, 3]
        sitk.WriteImage(sitk.GetImageFromArray(voxels), tmp_path / name)
        assert read_sequence(tmp_path / name).grid.spacing.tolist() == [1, 1, 1]


@pytest.mark.parametrize("factor", [0.001, 0.1, 10])
def test_a_spacing_in_another_unit_is_refused_until_given_by_hand(study, tmp_path, factor):
    clip = study[0].clip.moved(OBLIQUE)
    path = write_4d(clip.frames[:2], clip.grid.moved(affine(factor * np.eye(3))), tmp_path / "a.mha")
    with pytest.raises(InputError, match="probably not in millimetres"):
        read_sequence(path)
    assert read_sequence(path, spacing=clip.grid.spacing).grid.matches(clip.grid)

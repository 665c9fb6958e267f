from dataclasses import replace

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from writers import OBLIQUE, write_4d, write_folder, write_slicer_sequence

from echo_multiview import read_sequence, read_transform, register, write_sequence
from echo_multiview.core.grid import transform_points
from shared_data import error


def as_4d(name, change=lambda frames: frames):
    def write(clip, folder):
        plain = write_4d(
            change(clip.frames), clip.grid, folder / f"plain.{name.lower().split('.', 1)[1]}", compress=True
        )
        return plain.rename(folder / name)

    return write


def left_handed(clip, folder):
    flipped = clip.grid.part((0, 0, clip.grid.shape[0] - 1), (1, 1, -1), clip.grid.shape)
    return write_4d(clip.frames[:, ::-1], flipped, folder / "view.nii")


def padded(clip, folder):
    frames = np.pad(clip.frames, ((0, 0), (7, 30), (21, 2), (13, 13)))
    return write_4d(frames, clip.grid.part((-13, -21, -7), 1, frames.shape[1:]), folder / "view.mha")


def with_background(value, dtype):
    return lambda frames: np.where(frames.max(0) > 0, frames.astype(dtype), dtype(value))


FORMS = {
    "nifti": as_4d("view.nii.gz"),
    "nrrd": as_4d("view.nrrd"),
    "metaimage": as_4d("view.mha"),
    "list first": lambda clip, folder: write_slicer_sequence(clip, folder / "view.seq.nrrd", 0),
    "list last": lambda clip, folder: write_slicer_sequence(clip, folder / "view.seq.nrrd", 3),
    "folder": write_folder,
    "left-handed": left_handed,
    "extra padding": padded,
    "signed": as_4d("view.nrrd", lambda frames: frames.astype(np.int16) * 8 - 1000),
    "uint16": as_4d("view.mha", lambda frames: frames.astype(np.uint16) * 257),
    "0 to 1": as_4d("view.nii", lambda frames: frames / 255),
    "grey rgb": as_4d("view.nrrd", lambda frames: frames[..., None].repeat(3, -1)),
    "grey background": as_4d("view.mha", with_background(77, np.uint8)),
    "white background": as_4d("view.mha", with_background(255, np.uint8)),
    "nan background": as_4d("view.nrrd", with_background(np.nan, np.float32)),
    "accents": as_4d("vue é ü.MHA"),
    "upper-case nifti": as_4d("VIEW.NII.GZ"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_on_an_oblique_far_off_grid_gives_the_clean_pose(study, result, tmp_path, form):
    clip = read_sequence(FORMS[form](study[1].clip.moved(OBLIQUE), tmp_path))
    found = register(study[0].clip, clip)
    clean = replace(study[1], to_heart=study[0].to_heart @ result.moving_to_fixed)
    assert found.reliable
    assert error(study[0], clean, found.moving_to_fixed @ OBLIQUE).tre < 0.5
    assert found.overlap == pytest.approx(result.overlap, abs=0.03)
    assert found.moving_timing.end_diastole == pytest.approx(result.moving_timing.end_diastole, abs=0.3)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_a_written_sequence_reads_back_in_another_reader(study, tmp_path, dtype):
    clip = replace(
        study[0].clip,
        frames=study[0].clip.frames[:, 30:50].astype(dtype),
        grid=study[0].clip.grid.part(0, 1, (20, 66, 84)).moved(OBLIQUE),
    )
    write_sequence(clip, tmp_path / "a.seq.nrrd")
    voxels, header = nrrd.read(str(tmp_path / "a.seq.nrrd"))
    assert np.array_equal(np.moveaxis(voxels, 0, 3).T, clip.frames)
    np.testing.assert_allclose(header["space directions"][1:].T, clip.grid.index_to_world[:3, :3])
    again = read_sequence(tmp_path / "a.seq.nrrd")
    assert (again.name, again.time_unit, again.frames.dtype) == ("a", "s", dtype)
    assert again.frame_times == pytest.approx(clip.frame_times)


@pytest.mark.parametrize("extension", ["tfm", "txt", "h5"])
def test_a_transform_with_a_centre_of_rotation(tmp_path, extension):
    transform = sitk.Euler3DTransform((10, 20, 30), 0.1, 0.2, 0.3, (1, 2, 3))
    sitk.WriteTransform(transform, str(tmp_path / f"a.{extension}"))
    matrix = read_transform(tmp_path / f"a.{extension}")
    np.testing.assert_allclose(transform_points(matrix, transform.TransformPoint((5, 6, 7))), (5, 6, 7), atol=1e-9)

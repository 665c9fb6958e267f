import resource
import zlib
from contextlib import contextmanager
from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from echo_multiview import Clip, Grid, InputError, Mask, read_mask, read_sequence, write_sequence, write_transform
from echo_multiview.core.deformation import Deformation
from echo_multiview.core.grid import RAS_TO_LPS, affine
from echo_multiview.files.compression import as_gzip, as_zlib
from echo_multiview.simulation.reposing import random_pose

FORMATS = ["seq.nrrd", "nrrd", "nii", "nii.gz", "mha"]
TYPES = ["u1", "i1", "u2", ">i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def random_clip(seed, dtype="u1"):
    """Oblique, anisotropic and off the origin; every other one is left-handed."""
    random = np.random.default_rng(seed)
    placed = random_pose(random, shift=300) @ affine(np.diag([9.0, 11.0, 7.0 * (-1) ** seed]))
    frames = random.integers(0, 100, (5, 6, 7, 8)).astype(dtype)
    return Clip(frames, Grid((6, 7, 8), placed), "clip", (0.1, 0.15, 0.2, 0.25, 0.3), "s")


@contextmanager
def disk_full_after(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("seed", "dtype"), list(enumerate(TYPES)))
def test_other_programs_read_each_format(tmp_path, seed, dtype):
    clip = random_clip(seed, dtype)
    for extension in FORMATS:
        write_sequence(clip, tmp_path / f"a.{extension}")
        ours = read_sequence(tmp_path / f"a.{extension}")
        np.testing.assert_array_equal(ours.frames, clip.frames)
        np.testing.assert_allclose(ours.grid.index_to_world, clip.grid.index_to_world, atol=1e-3)
        np.testing.assert_allclose(np.diff(ours.frame_times), 0.05, rtol=1e-5)

    voxels, header = nrrd.read(str(tmp_path / "a.nrrd"))
    np.testing.assert_array_equal(voxels.transpose(0, 3, 2, 1), clip.frames)
    assert header["axis 0 index values"] == "0.1 0.15 0.2 0.25 0.3"

    for name in ("a.nii", "a.nii.gz"):
        image = nibabel.load(tmp_path / name)
        np.testing.assert_array_equal(image.get_fdata().T, clip.frames)
        for to_ras in (image.get_sform(), image.get_qform()):
            np.testing.assert_allclose(RAS_TO_LPS @ to_ras, clip.grid.index_to_world, atol=1e-3)
        assert image.header.get_xyzt_units() == ("mm", "sec")
        assert (image.header["toffset"], image.header.get_zooms()[3]) == pytest.approx((0.1, 0.05))

    image = sitk.ReadImage(str(tmp_path / "a.mha"))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), clip.frames)
    expected = [*(clip.grid.index_to_world @ (1, 2, 3, 1))[:3], 0.3]
    assert image.TransformIndexToPhysicalPoint((1, 2, 3, 4)) == pytest.approx(expected)


def test_uneven_frame_times_are_kept_or_refused(tmp_path):
    clip = replace(random_clip(0), frame_times=(0, 50, 100, 200, 250), time_unit="ms")
    for name in ("a.seq.nrrd", "a.mha"):
        write_sequence(clip, tmp_path / name)
        assert read_sequence(tmp_path / name).frame_times == clip.frame_times
    with pytest.raises(InputError, match="uneven frame times"):
        write_sequence(clip, tmp_path / "a.nii.gz")
    write_sequence(replace(clip, frame_times=(0, 33, 67, 100, 133)), tmp_path / "rounded.nii.gz")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mha", "a.seq.nrrd", "rounded.nii.gz"]


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("frames", [(0,), (3,), (1, 4)])
def test_a_mask_keeps_its_frames(tmp_path, extension, frames):
    clip = random_clip(1)
    mask = Mask(clip.frames[: len(frames)] > 50, clip.grid, frame_numbers=frames)
    for times_of in (None, clip):
        write_sequence(mask, tmp_path / f"lv.{extension}", times_of=times_of)
        again = read_mask(tmp_path / f"lv.{extension}")
        assert again.frame_numbers == frames
        np.testing.assert_array_equal(again.voxels, mask.voxels)


def test_an_extension_that_names_no_format_is_refused(tmp_path):
    for name in ("a.png", "a.mhd", "a"):
        with pytest.raises(InputError, match="names no format"):
            write_sequence(random_clip(0), tmp_path / name)
        with pytest.raises(InputError, match="names no format"):
            write_transform(np.eye(4), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.tfm", "bent.tfm", "a.h5", *(f"a.{each}" for each in FORMATS)])
def test_a_full_disk_leaves_the_good_file(tmp_path, name):
    path = tmp_path / name
    clip = random_clip(0)
    bend = Deformation(np.full((3, 6, 7, 8), 0.25), clip.grid) if name == "bent.tfm" else None

    def write():
        if name.endswith((".tfm", ".h5")):
            write_transform(random_pose(np.random.default_rng(0)), path, bend)
        else:
            write_sequence(clip, path)

    write()
    good = path.read_bytes()
    for room in (0, len(good) // 2, len(good) - 2):
        with pytest.raises(InputError, match="Cannot write into"), disk_full_after(room):
            write()
        assert list(tmp_path.iterdir()) == [path]
        assert path.read_bytes() == good


@pytest.mark.parametrize("count", [0, 1, 100])
def test_blocks_that_were_compressed_apart_make_one_stream(count):
    random = np.random.default_rng(count)
    blocks = [random.integers(0, 3, random.integers(0, 5000), np.uint8).tobytes() for _ in range(count)]
    assert zlib.decompress(b"".join(as_gzip(blocks)), 16 + zlib.MAX_WBITS) == b"".join(blocks)
    assert zlib.decompress(b"".join(as_zlib(blocks))) == b"".join(blocks)

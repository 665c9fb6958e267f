import gzip
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from writers import (
    small_clip,
    write_4d,
    write_nifti,
    write_qlab,
    write_slicer_sequence,
)

from echo_multiview import (
    InputError,
    read_mask,
    read_sequence,
    read_transform,
)
from echo_multiview.files import payload
from echo_multiview.files.landmarks import read_landmarks


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.dcm"])
def test_a_truncated_file_is_refused_in_one_sentence(study, tmp_path, capfd, name):
    clip, path = study[0].clip, tmp_path / name
    write_qlab(clip, path) if name == "a.dcm" else write_4d(clip.frames, clip.grid, path, compress=True)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(InputError, match=f"{name}' is .*truncated"):
        read_sequence(path)
    assert capfd.readouterr().err == ""


def test_a_nifti_in_several_gzip_members_is_whole(study, tmp_path):
    data = write_4d(study[0].clip.frames, study[0].clip.grid, tmp_path / "a.nii").read_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(data[:5000], 1) + gzip.compress(data[5000:], 1))
    assert np.array_equal(read_sequence(tmp_path / "a.nii.gz").frames, study[0].clip.frames)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [("9000 9000 9000 2", "voxels in a frame"), ("9 9 9 5000", "5,000 frames"), ("500 500 500 900", "voxels in all")],
)
def test_a_header_that_claims_too_much_is_refused_unread(tmp_path, sizes, message):
    (tmp_path / "a.mha").write_text(
        f"NDims = 4\nDimSize = {sizes}\nElementSpacing = 1 1 1 1\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    )
    with pytest.raises(InputError, match=message):
        read_sequence(tmp_path / "a.mha")


@pytest.mark.parametrize("name", ["a.mha", "a.nrrd", "a.nii", "a.nii.gz", "a.dcm", "a.vol", "a"])
@pytest.mark.parametrize("content", [b"", b"hello\n" * 200])
def test_what_is_no_image_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    for read in (read_sequence, read_mask, read_transform, read_landmarks):
        with pytest.raises(InputError, match=f"{name}'"):
            read(tmp_path / name)


def with_itk(clip, path):
    return write_4d(clip.frames, clip.grid, path, compress=True)


def with_nibabel(clip, path):
    return write_nifti(clip.frames.T, clip.grid, path)


COMPRESSED = {
    "itk.nii.gz": with_itk,
    "itk.mha": with_itk,
    "itk.mhd": with_itk,
    "itk.nrrd": with_itk,
    "itk.nhdr": with_itk,
    "nibabel.nii.gz": with_nibabel,
    "first.seq.nrrd": lambda clip, path: write_slicer_sequence(clip, path, 0),
    "last.seq.nrrd": lambda clip, path: write_slicer_sequence(clip, path, 3),
}


@pytest.mark.parametrize("name", COMPRESSED)
def test_a_zeroed_block_is_noticed_wherever_it_lies(tmp_path, name):
    path = COMPRESSED[name](small_clip(), tmp_path / name)
    data_file = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    whole = data_file.read_bytes()
    for start in np.linspace(0.3 * len(whole), len(whole) - 64, 12, dtype=int):
        data_file.write_bytes(whole[:start] + bytes(64) + whole[start + 64 :])
        with pytest.raises(InputError, match="damaged"):
            read_sequence(path)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("name", COMPRESSED)
def test_a_sound_file_is_unpacked_only_once(tmp_path, monkeypatch, name, dtype):
    clip = small_clip(dtype)
    monkeypatch.delattr(payload, "_gzip_blocks")
    monkeypatch.delattr(payload, "_zlib_blocks")
    assert np.array_equal(read_sequence(COMPRESSED[name](clip, tmp_path / name)).frames, clip.frames)


def test_voxels_that_itk_converts_are_not_called_damaged(tmp_path):
    clip = small_clip(np.int16)
    scaled = nibabel.Nifti1Image(clip.frames.T, np.diag([5, 5, 5, 1]))
    scaled.header.set_slope_inter(2, 1)
    scaled.to_filename(tmp_path / "scaled.nii.gz")
    assert np.array_equal(read_sequence(tmp_path / "scaled.nii.gz").frames, 2 * clip.frames + 1)
    swapped = write_slicer_sequence(replace(clip, frames=clip.frames.astype(">i2")), tmp_path / "a.nrrd", 0)
    assert np.array_equal(read_sequence(swapped).frames, clip.frames)


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr"])
def test_a_data_file_that_is_short_or_missing(tmp_path, name):
    clip = small_clip(np.int16)
    path = write_4d(clip.frames, clip.grid, tmp_path / name)
    (tmp_path / "a.raw").write_bytes(clip.frames.tobytes()[:-10])
    with pytest.raises(InputError, match="truncated"):
        read_sequence(path)
    (tmp_path / "a.raw").unlink()
    with pytest.raises(InputError, match=r"data file 'a\.raw' is missing"):
        read_sequence(path)

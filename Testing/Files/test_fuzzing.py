import io
import json
import re
import tracemalloc
from random import Random

import nibabel
import numpy as np
import pydicom
import pytest
from writers import small_clip, write_4d, write_nifti, write_qlab, write_slicer_sequence

from echo_multiview import InputError, read_mask, read_sequence
from echo_multiview.files.landmarks import read_landmarks

RUNS = 250
MOST_BYTES = 50 * 2**20  # that Python and numpy may claim for a file of a few kilobytes
ODD_WORDS = [b"", b"\n", *b'0 -1 1 3 nan inf 1e99 99999999999 none time \xff\xfe "'.split()]


def mutate_text(text, random):
    """One word replaced, or one line dropped or doubled."""
    if random.random() < 0.7:
        word = random.choice([*re.finditer(rb"[\w.+-]+", text)])
        return text[: word.start()] + random.choice(ODD_WORDS) + text[word.end() :]
    line = random.choice([*re.finditer(rb".*\n", text)])
    return text[: line.start()] + random.choice([b"", 2 * line[0]]) + text[line.end() :]


def mutate_bytes(data, random):
    start = random.randrange(len(data) - 4)
    noise = random.choice([bytes(4), b"\xff" * 4, b"\xff\x7f", random.randbytes(1), random.randbytes(4)])
    return data[:start] + noise + data[start + len(noise) :]


def outcomes(path, versions, read):
    """What is read of each version of the file, having checked that the others are refused in a sentence."""
    results = []
    refusals = []
    tracemalloc.start()
    try:
        for version in versions:
            path.write_bytes(version)
            try:
                results.append(read(path))
            except InputError as refusal:
                refusals.append(str(refusal))
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
    for text in refusals:
        assert re.fullmatch(r".*fuzzed.*\.", text)
    assert results
    assert refusals
    return results


WRITERS = {
    "fuzzed.mha": lambda clip, path: write_4d(clip.frames, clip.grid, path, compress=True),
    "fuzzed.mhd": lambda clip, path: write_4d(clip.frames, clip.grid, path),
    "fuzzed.seq.nrrd": lambda clip, path: write_slicer_sequence(clip, path, 0),
    "fuzzed.nrrd": lambda clip, path: write_slicer_sequence(clip, path, 3, "time"),
    "fuzzed.nhdr": lambda clip, path: write_slicer_sequence(clip, path, 0, "time"),
    "fuzzed.nii": lambda clip, path: write_nifti(clip.frames.T, clip.grid, path),
    "fuzzed.2.nii": lambda clip, path: write_nifti(clip.frames.T, clip.grid, path, nibabel.Nifti2Image),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # numpy's, of numbers that overflow
@pytest.mark.parametrize("name", WRITERS)
def test_a_mangled_header_is_read_or_refused_in_a_sentence(tmp_path, name):
    clip = small_clip()
    whole = WRITERS[name](clip, tmp_path / name).read_bytes()
    if name.endswith(".nii"):
        mutate, length = mutate_bytes, len(whole) - clip.frames.nbytes
    else:
        mutate, length = mutate_text, re.search(rb"\n\n|LOCAL\n|\Z", whole).end()
    random = Random(name)
    versions = (mutate(whole[:length], random) + whole[length:] for _ in range(RUNS))
    clips = outcomes(tmp_path / name, versions, read_sequence)
    assert all(np.isfinite(read.grid.index_to_world).all() for read in clips)
    if mutate is mutate_text:  # in a binary header, another scale or offset makes another valid file
        assert all(np.array_equal(read.frames, clip.frames) for read in clips if read.frames.shape == clip.frames.shape)


@pytest.mark.parametrize("name", ["fuzzed.nii.gz", "fuzzed.mha", "fuzzed.nrrd"])
def test_mangled_compressed_voxels_are_never_read(tmp_path, name):
    clip = small_clip()
    whole = write_4d(clip.frames, clip.grid, tmp_path / name, compress=True).read_bytes()
    start = len(whole) // 4
    random = Random(name)
    versions = [whole, *(whole[:start] + mutate_bytes(whole[start:], random) for _ in range(RUNS // 5))]
    assert all(np.array_equal(read.frames, clip.frames) for read in outcomes(tmp_path / name, versions, read_sequence))


def test_a_qlab_export_with_any_element_lost_or_changed(tmp_path):
    clip = small_clip()
    path = write_qlab(clip, tmp_path / "fuzzed.dcm")
    versions = []
    for element in pydicom.dcmread(path):
        for value in ("lost", None, 0, 1, 60000):
            data = pydicom.dcmread(path)
            if value == "lost":
                del data[element.tag]
            elif element.VR in ("US", "UL", "FD", "IS", "DS"):
                data[element.tag].value = value
            version = io.BytesIO()
            data.save_as(version)
            versions.append(version.getvalue())
    for read in outcomes(path, versions, read_sequence):
        assert np.array_equal(read.frames.ravel(), clip.frames.ravel()[: read.frames.size])


def test_a_mangled_segmentation(tmp_path):
    keys = {"Segment0_ID": "a", "Segment0_Name": "LV", "Segment0_Layer": "1", "Segment0_LabelValue": "1"}
    clip = small_clip()
    whole = write_4d((clip.frames[:2] > 100).view("u1"), clip.grid, tmp_path / "fuzzed.seg.nrrd", keys).read_bytes()
    length = whole.index(b"\n\n") + 2
    random = Random(0)
    versions = (mutate_text(whole[:length], random) + whole[length:] for _ in range(RUNS))
    assert all(mask.voxels.any() for mask in outcomes(tmp_path / "fuzzed.seg.nrrd", versions, read_mask))


MARKUPS = {
    "fuzzed.fcsv": "# CoordinateSystem = LPS\n" + "1,1.5,2,3,0,0,0,1,1,1,0,apex,,,2,0\n" * 2,
    "fuzzed.mrk.json": json.dumps(
        {"markups": [{"coordinateUnits": "mm", "controlPoints": [{"label": "apex", "position": [1.5, 2, 3]}] * 2}]},
        indent=1,
    ),
}


@pytest.mark.parametrize("name", MARKUPS)
def test_mangled_markups(tmp_path, name):
    random = Random(name)
    versions = (mutate_text(MARKUPS[name].encode(), random) for _ in range(RUNS))
    for points, labels in outcomes(tmp_path / name, versions, read_landmarks):
        assert points.shape == (len(labels), 3)
        assert np.isfinite(points).all()

import numpy as np
import pytest
import SimpleITK as sitk
from writers import small_clip, volume_image, write_folder

from echo_multiview import InputError, read_sequence
from echo_multiview.core.grid import affine


def test_folders_that_are_not_one_clip(tmp_path):
    clip = small_clip()
    with pytest.raises(InputError, match="holds no NRRD"):
        read_sequence(tmp_path)
    write_folder(clip, tmp_path)
    sitk.WriteImage(volume_image(clip.frames[0], clip.grid.moved(affine(shift=1))), tmp_path / "frame3.mha")
    with pytest.raises(InputError, match=r"frame3\.mha' is on a different grid"):
        read_sequence(tmp_path)
    (tmp_path / "frame3.mha").rename(tmp_path / "mask.mha")
    with pytest.raises(InputError, match="differ in more than their numbers"):
        read_sequence(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        "t0.0 t0.05 t0.1 t0.15 t0.2 t0.25",
        "t0 t0.25 t0.5 t0.75 t1 t1.25",
        "0,9s 0,95s 1s 1,05s 1,1s 1,15s",
        "t0p0 t0p05 t0p1 t0p15 t0p2 t0p25",
        "scan1.8 scan1.9 scan1.10 scan1.11 scan1.12 scan1.13",
        "p7_8of13 p7_9of13 p7_10of13 p7_11of13 p7_12of13 p7_13of13",
        "f8_0ms f9_33ms f10_67ms f11_100ms f12_133ms f13_167ms",
        "0ms 33ms 67ms 100ms 133ms 167ms",
        " ".join(f"1.2.840.20200101120000000000{number:02}" for number in range(8, 14)),
    ],
)
def test_frames_are_in_the_order_of_their_numbers(tmp_path, names):
    clip = read_sequence(write_folder(small_clip(), tmp_path, names.split()))
    assert np.array_equal(clip.frames, small_clip().frames)
    assert clip.notes == ()


@pytest.mark.parametrize("pattern", ["view{view}_frame{frame}", "frame{frame}_view{view}"])
def test_two_clips_in_one_folder_are_not_joined(tmp_path, pattern):
    names = [pattern.format(view=view, frame=frame) for view in (1, 2) for frame in range(3)]
    with pytest.raises(InputError, match="numbered as several clips"):
        read_sequence(write_folder(small_clip(), tmp_path, names))


def test_a_gap_in_the_numbers_is_noted_and_timed(tmp_path):
    clip = read_sequence(write_folder(small_clip(), tmp_path, ["f1", "f2", "f3", "f5", "f6", "f7"]))
    assert "gap after frame 2" in clip.notes[0]
    assert clip.frame_positions.tolist() == [0, 1, 2, 4, 5, 6]

import numpy as np
import pytest
import SimpleITK as sitk
from writers import write_4d

from echo_multiview import read_sequence
from echo_multiview.core.colour import to_b_mode
from shared_data import DATA

TINTS = {
    "grey": lambda level: level * (1, 1, 1),
    "sepia": lambda level: level * (1, 0.8, 0.55),
    "blue": lambda level: level * (0.4, 0.7, 1),
    "amber to white": lambda level: level ** (1, 1.5, 3),
}
FLOW = np.array([(130, 0, 0), (230, 30, 20), (255, 240, 0), (0, 0, 170), (20, 60, 255), (0, 255, 255), (0, 220, 40)])


def tinted(grey, tint):
    return (255 * TINTS[tint](grey[..., None] / 255)).round().astype(np.uint8)


@pytest.mark.parametrize("tint", TINTS)
def test_a_tint_is_undone_and_white_text_is_no_flow(study, tint):
    grey = study[0].clip.frames[:3, ::2].copy()
    colour = tinted(grey, tint)
    colour[:, :, :3, :20] = grey[:, :, :3, :20] = 255
    frames, notes = to_b_mode(colour)
    assert np.array_equal(frames, grey)
    assert notes == ()


@pytest.mark.parametrize("tint", TINTS)
def test_colour_flow_is_read_as_blood_and_noted(study, tmp_path, tint):
    grey, flow = study[0].clip.frames[:4], study[0].mask.voxels[:4].copy()
    flow[::2] = False
    colour = tinted(grey, tint)
    colour[flow] = np.random.default_rng(0).choice(FLOW, flow.sum())
    clip = read_sequence(write_4d(colour, study[0].clip.grid, tmp_path / "a.nrrd"))
    assert np.array_equal(clip.frames[~flow], grey[~flow])
    assert np.percentile(clip.frames[flow], 99) <= np.percentile(grey[flow], 90)
    assert "Colour flow" in clip.notes[0]


@pytest.mark.shared
def test_a_real_compressed_cine_keeps_its_b_mode():
    path = DATA / "real/pydicom-us-cine/examples_ybr_color.dcm"
    clip = read_sequence(path, planar=True, spacing=0.8)
    expected = sitk.GetArrayFromImage(sitk.ReadImage(path)).max(-1)
    assert abs(clip.frames[:, 0, 40:190, 100:240].astype(int) - expected[:, 40:190, 100:240]).mean() < 1

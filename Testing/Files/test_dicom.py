import json
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from running import run
from writers import small_clip, volume_image, write_4d, write_cine, write_qlab

from echo_multiview import Grid, InputError, fuse, read_results, read_sequence
from echo_multiview.core.grid import RAS_TO_LPS


@pytest.mark.parametrize(
    ("creator", "remedy"),
    [("Philips US Imaging DD 033", "QLAB as Cartesian"), ("KRETZ_US", "SlicerHeart.*Windows")],
)
def test_a_scanners_own_format_names_the_export_to_use(study, tmp_path, creator, remedy):
    data = pydicom.dcmread(write_qlab(study[0].clip, tmp_path / "a.dcm"))
    data.SOPClassUID = pydicom.uid.UltrasoundMultiFrameImageStorage
    data.private_block(0x200D, creator, create=True).add_new(1, "OB", b"3D")
    data.save_as(tmp_path / "a.dcm")
    with pytest.raises(InputError, match=remedy):
        read_sequence(tmp_path / "a.dcm")


@pytest.mark.parametrize("colours", ["MONOCHROME1", "MONOCHROME2", "RGB", "YBR_FULL", "PALETTE COLOR"])
def test_a_cine_has_the_same_grey_levels_however_it_stores_colour(study, tmp_path, colours):
    grey = study[0].clip.frames[:, :, 33]
    clip = read_sequence(write_cine(grey, tmp_path / "a.dcm", colours), planar=True, spacing=2)
    assert np.array_equal(clip.frames[:, 0], grey)


def as_slicerheart_lays_it(clip):
    """Spacing alone is set, so the axes run along R, A and S from the origin."""
    return Grid(clip.grid.shape, RAS_TO_LPS @ np.diag([*clip.grid.spacing, 1]))


@pytest.fixture(scope="module")
def exports(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("qlab")
    return [write_qlab(view.clip, folder / f"{view.clip.name}.dcm") for view in study[:2]]


def test_a_qlab_export_lies_as_slicerheart_loads_it(study, exports):
    clip = read_sequence(exports[1])
    assert np.array_equal(clip.frames, study[1].clip.frames)
    assert clip.grid.matches(as_slicerheart_lays_it(clip))
    assert clip.frame_times[:2] == (0, 0.05)


def test_the_commands_transform_and_a_mask_from_slicer_fit_qlab_exports(study, exports, tmp_path):
    grids = [as_slicerheart_lays_it(view.clip) for view in study[:2]]
    masks = [
        write_4d(view.mask.voxels.view("u1"), grid, tmp_path / f"{view.clip.name}_lv.nrrd")
        for view, grid in zip(study, grids, strict=False)
    ]
    assert run("register", *exports, "--fixed-mask", masks[0], "--moving-mask", masks[1], "-o", tmp_path / "out") == 0
    fixed, moving = (
        volume_image(view.mask.voxels[0].view("u1"), grid) for view, grid in zip(study, grids, strict=False)
    )
    transform = sitk.ReadTransform(str(tmp_path / "out/offaxis1.tfm"))
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(fixed, sitk.Resample(moving, fixed, transform, sitk.sitkNearestNeighbor))
    assert overlap.GetDiceCoefficient() > 0.85


def test_a_result_of_format_1_fuses_qlab_exports_as_it_did(study, exports, tmp_path):
    """That format took their axes as LPS, which is how the simulated clips lie."""
    pose = study[1].true_pose(study[0])
    record = json.loads((Path(__file__).parents[1] / "Released/0.1.0/out/p001/result.json").read_text())
    record["fixed"].update(name="apical", timing={"beat_frames": len(study[0].clip.frames), "end_diastole": 0})
    record["views"][0].update(
        name="offaxis1",
        moving_to_fixed=pose.tolist(),
        timing={"beat_frames": len(study[1].clip.frames), "end_diastole": 0},
    )
    (tmp_path / "result.json").write_text(json.dumps(record))
    results = read_results(tmp_path / "result.json")
    as_then = fuse([view.clip for view in study[:2]], results)
    now = fuse([read_sequence(path) for path in exports], results)
    assert now.grid.matches(as_then.grid.moved(RAS_TO_LPS))
    assert abs(now.frames.astype(int) - as_then.frames).mean() < 0.05


def test_a_qlab_export_without_its_private_tags(tmp_path):
    data = pydicom.dcmread(write_qlab(small_clip(), tmp_path / "a.dcm"))
    data.remove_private_tags()
    data.save_as(tmp_path / "a.dcm")
    with pytest.raises(InputError, match="QLAB export that has lost the private tags"):
        read_sequence(tmp_path / "a.dcm")


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    ("sop_class", "cause"),
    [(pydicom.uid.EnhancedUSVolumeStorage, "Enhanced US Volume"), (pydicom.uid.SegmentationStorage, "segmentation")],
)
def test_slices_are_not_taken_for_a_cine(tmp_path, sop_class, cause, planar):
    data = pydicom.dcmread(write_cine(small_clip().frames[0], tmp_path / "a.dcm", "MONOCHROME2"))
    data.SOPClassUID = sop_class
    data.save_as(tmp_path / "a.dcm")
    with pytest.raises(InputError, match=cause):
        read_sequence(tmp_path / "a.dcm", planar=planar, spacing=5)

import gzip
from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from writers import volume_image, write_4d, write_cine, write_qlab

from echo_multiview import Grid, InputError, read_mask, read_sequence, read_transform, register, write_sequence
from echo_multiview.core.grid import affine, transform_points
from echo_multiview.files.landmarks import read_landmarks
from echo_multiview.simulation.reposing import random_pose
from shared_data import DATA, error

OBLIQUE = random_pose(np.random.default_rng(0), shift=3000)


def as_4d(name, change=lambda frames: frames):
    def write(clip, folder):
        plain = write_4d(
            change(clip.frames), clip.grid, folder / f"plain.{name.lower().split('.', 1)[1]}", compress=True
        )
        return plain.rename(folder / name)

    return write


def as_slicer_sequence(list_axis):
    def write(clip, folder):
        to_ras = np.diag([-1, -1, 1, 1]) @ clip.grid.index_to_world
        directions, kinds = [*to_ras[:3, :3].T], ["domain"] * 3
        directions.insert(list_axis, np.full(3, np.nan))
        kinds.insert(list_axis, "list")
        header = {
            "space": "right-anterior-superior",
            "space directions": directions,
            "kinds": kinds,
            "space origin": to_ras[:3, 3],
        }
        header[f"axis {list_axis} index values"] = " ".join(f"{time:.3f}" for time in clip.frame_times)
        nrrd.write(str(folder / "view.seq.nrrd"), np.moveaxis(clip.frames.T, 3, list_axis), header, compression_level=1)
        return folder / "view.seq.nrrd"

    return write


def as_folder(clip, folder):
    for number, frame in enumerate(clip.frames):
        sitk.WriteImage(volume_image(frame, clip.grid), folder / f"frame{number + 1}.mha")
    (folder / "notes.txt").write_text("not a frame")
    return folder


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
    "list first": as_slicer_sequence(0),
    "list last": as_slicer_sequence(3),
    "folder": as_folder,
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


def test_a_generated_qlab_export(study, tmp_path):
    clip = read_sequence(write_qlab(study[1].clip, tmp_path / "IM_0001"))
    assert np.array_equal(clip.frames, study[1].clip.frames)
    assert clip.grid.matches(study[1].clip.grid)
    assert clip.frame_times[:2] == (0, 0.05)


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


def test_folders_that_are_not_one_clip(study, tmp_path):
    clip = study[0].clip
    with pytest.raises(InputError, match="holds no NRRD"):
        read_sequence(tmp_path)
    as_folder(clip, tmp_path)
    sitk.WriteImage(volume_image(clip.frames[0], clip.grid.moved(affine(shift=1))), tmp_path / "frame3.mha")
    with pytest.raises(InputError, match=r"frame3\.mha' is on a different grid"):
        read_sequence(tmp_path)
    (tmp_path / "frame3.mha").rename(tmp_path / "mask.mha")
    with pytest.raises(InputError, match="differ in more than their numbers"):
        read_sequence(tmp_path)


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


@pytest.mark.parametrize(
    ("creator", "remedy"), [("Philips US Imaging DD 033", "QLAB as Cartesian"), ("KRETZ_US", "SlicerHeart")]
)
def test_a_scanners_own_format_names_the_export_to_use(study, tmp_path, creator, remedy):
    data = pydicom.dcmread(write_qlab(study[0].clip, tmp_path / "a.dcm"))
    data.SOPClassUID = pydicom.uid.UltrasoundMultiFrameImageStorage
    data.private_block(0x200D, creator, create=True).add_new(1, "OB", b"3D")
    data.save_as(tmp_path / "a.dcm")
    with pytest.raises(InputError, match=remedy):
        read_sequence(tmp_path / "a.dcm")


@pytest.mark.parametrize("name", ["a.mha", "a.nrrd", "a.nii", "a.nii.gz", "a.dcm", "a.vol", "a"])
@pytest.mark.parametrize("content", [b"", b"hello\n" * 200])
def test_what_is_no_image_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    for read in (read_sequence, read_mask, read_transform, read_landmarks):
        with pytest.raises(InputError, match=f"{name}'"):
            read(tmp_path / name)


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


@pytest.mark.parametrize("extension", ["tfm", "txt", "h5"])
def test_a_transform_with_a_centre_of_rotation(tmp_path, extension):
    transform = sitk.Euler3DTransform((10, 20, 30), 0.1, 0.2, 0.3, (1, 2, 3))
    sitk.WriteTransform(transform, str(tmp_path / f"a.{extension}"))
    matrix = read_transform(tmp_path / f"a.{extension}")
    np.testing.assert_allclose(transform_points(matrix, transform.TransformPoint((5, 6, 7))), (5, 6, 7), atol=1e-9)


CLIPS = {
    "real/greedy-tee/img4d.nii.gz": (7, 67, 53, 62),
    "real/itksnap-tee/img4d_11f.nii.gz": (11, 38, 35, 38),
    "real/itksnap-tee/ultrasound_img4d.nii.gz": (3, 56, 52, 56),
    "real/neuralcmf-apical/even_planes.mha": (6, 80, 80, 80),
    "real/neuralcmf-apical/odd_planes.mha": (6, 80, 80, 80),
    "real/sunnybrook-cine-mr/SCD0000101_cine.mha": (20, 12, 128, 128),
    "real/sunnybrook-cine-mr/SCD0000301_cine.mha": (20, 10, 128, 128),
    "real/sunnybrook-cine-mr/SCD0000401_cine.mha": (20, 11, 128, 128),
    "formats/slicerio/CTChest4.nrrd": (1, 34, 128, 128),
}
MASKS = {
    "real/greedy-tee/seg05.nii.gz": (0,),
    "real/greedy-tee/seg05.nrrd": (0,),
    "real/greedy-tee/seg4d_resliced.nii.gz": (*range(7),),
    "real/itksnap-tee/seg4d_11f.nii.gz": (*range(11),),
    "real/itksnap-tee/ultrasound_seg4d.nii.gz": (0, 1, 2),
    "real/sunnybrook-cine-mr/SCD0000101_labels.mha": (7, 18),
    "real/sunnybrook-cine-mr/SCD0000301_labels.mha": (6, 19),
    "real/sunnybrook-cine-mr/SCD0000401_labels.mha": (6, 19),
}
RIGID = [
    "slicerigt/ProbeToTracker.h5",
    "slicerigt/NeedleToReference.h5",
    "slicer/affine.tfm",
    "slicer/itkQuaternionRigidTransform03.txt",
]
LANDMARKS = {"L1.fcsv": 2, "slicer3.fcsv": 56, "ACPC.mrk.json": 2, "midsag.mrk.json": 56}
REFUSED = {
    "real/itksnap-qlab-dummy/echo_cartesian_dummy.dcm": (read_sequence, "truncated"),
    "real/pydicom-us-cine/examples_ybr_color.dcm": (read_sequence, r"2D\+t"),
    "formats/plus/NwirePhantomFreehandCropped.igs.mha": (read_sequence, "tracked sweep"),
    "formats/plus/TransformInterpolationTest.igs.mha": (read_sequence, "tracked sweep"),
    "formats/slicerio/Segmentation.seg.nrrd": (read_sequence, "segmentation, not a clip"),
    "formats/slicerio/SegmentationOverlapping.seg.nrrd": (read_sequence, "segmentation, not a clip"),
    "formats/slicerigt/ImageToTransd.h5": (read_transform, "not rigid"),
    "formats/slicer/affineTransform.txt": (read_transform, "not rigid"),
    "formats/slicer/rotation.tfm": (read_transform, "Rigid3DTransform, which SimpleITK cannot read"),
    "formats/slicer/rotationAndAffine.tfm": (read_transform, "Rigid3DTransform, which SimpleITK cannot read"),
    "formats/slicer/BSplineLinearCompositeTransform.h5": (read_transform, "non-linear CompositeTransform"),
    "formats/slicer/TpsTransform.h5": (read_transform, "ThinPlateSplineKernelTransform, which is not rigid"),
    "formats/slicer/Bspline-f-m.tfm": (read_transform, "BSplineDeformableTransform, which is not rigid"),
}


@pytest.mark.shared
def test_the_outside_samples_that_are_read():
    assert {name: read_sequence(DATA / name).frames.shape for name in CLIPS} == CLIPS
    assert {name: read_mask(DATA / name, label=1).frame_numbers for name in MASKS} == MASKS
    assert {name: len(read_landmarks(DATA / "formats/slicer" / name)[0]) for name in LANDMARKS} == LANDMARKS
    for name in RIGID:
        there = sitk.ReadTransform(str(DATA / "formats" / name)).TransformPoint((5, 6, 7))
        np.testing.assert_allclose(
            transform_points(read_transform(DATA / "formats" / name), there), (5, 6, 7), atol=0.02
        )


@pytest.mark.shared
@pytest.mark.parametrize("name", REFUSED)
def test_the_outside_samples_that_are_refused(name):
    read, cause = REFUSED[name]
    with pytest.raises(InputError, match=cause):
        read(DATA / name)


@pytest.mark.shared
def test_segments_by_name_in_any_layer():
    path = DATA / "formats/slicerio/SegmentationOverlapping.seg.nrrd"
    layers, header = nrrd.read(str(path))
    for segment in ("Segment1", "Segment7"):
        expected = int(header[f"{segment}_LabelValue"]) == layers[int(header[f"{segment}_Layer"])].T
        assert np.array_equal(read_mask(path, label=header[f"{segment}_Name"].upper()).voxels[0], expected)
    with pytest.raises(InputError, match="several labels"):
        read_mask(path)


@pytest.mark.parametrize("colours", ["MONOCHROME1", "MONOCHROME2", "RGB", "YBR_FULL", "PALETTE COLOR"])
def test_a_cine_has_the_same_grey_levels_however_it_stores_colour(study, tmp_path, colours):
    grey = study[0].clip.frames[:, :, 33]
    clip = read_sequence(write_cine(grey, tmp_path / "a.dcm", colours), planar=True, spacing=2)
    assert np.array_equal(clip.frames[:, 0], grey)

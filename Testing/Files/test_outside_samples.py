import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from echo_multiview import InputError, read_mask, read_sequence, read_transform
from echo_multiview.core.grid import transform_points
from echo_multiview.files.landmarks import read_landmarks
from shared_data import DATA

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


@pytest.mark.shared
@pytest.mark.parametrize("name", ["time-first.nrrd", "slightly-skewed.nii.gz", "time-fifth.nii.gz", "nifti-2.nii.gz"])
def test_unusual_samples_give_the_clean_voxels(name):
    clip, clean = read_sequence(DATA / "faults" / name), read_sequence(DATA / "faults/clean.nii.gz")
    assert np.array_equal(clip.frames, clean.frames)
    np.testing.assert_allclose(clip.grid.spacing, clean.grid.spacing, rtol=1e-5)

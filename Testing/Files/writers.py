"""Clips written as other programs write them."""

import nibabel
import nrrd
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import FileMetaDataset

from echo_multiview import Clip, Grid
from echo_multiview.core.grid import RAS_TO_LPS
from echo_multiview.simulation.reposing import random_pose

OBLIQUE = random_pose(np.random.default_rng(0), shift=3000)


def small_clip(dtype=np.uint8):
    """Six frames of noise, on an oblique grid whose axes all differ."""
    frames = np.random.default_rng(0).rayleigh(50, (6, 7, 10, 12)).clip(0, 255).astype(dtype)
    grid = Grid.from_geometry(frames.shape, (4, 5, 6)).moved(OBLIQUE)
    return Clip(frames, grid, "small", tuple(0.25 * frame for frame in range(6)), "s")


def volume_image(voxels, grid, vector=False):
    image = sitk.GetImageFromArray(np.ascontiguousarray(voxels), isVector=vector)
    image.SetSpacing(grid.spacing.tolist())
    image.SetOrigin(grid.origin.tolist())
    image.SetDirection(grid.direction.ravel().tolist())
    return image


def write_4d(frames, grid, path, keys=None, compress=False):
    image = sitk.JoinSeries([volume_image(frame, grid, frame.ndim == 4) for frame in frames])
    for key, value in (keys or {}).items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, str(path), compress)
    return path


def write_folder(clip, folder, names=None):
    names = names or [f"frame{number + 1}" for number in range(len(clip.frames))]
    for name, frame in zip(names, clip.frames, strict=True):
        sitk.WriteImage(volume_image(frame, clip.grid), folder / f"{name}.mha")
    (folder / "notes.txt").write_text("not a frame")
    return folder


def write_slicer_sequence(clip, path, time_axis, kind="list"):
    to_ras = RAS_TO_LPS @ clip.grid.index_to_world
    header = {
        "space": "right-anterior-superior",
        "space directions": np.insert(to_ras[:3, :3].T, time_axis, np.nan, axis=0),
        "kinds": [kind if axis == time_axis else "domain" for axis in range(4)],
        "units": [clip.time_unit if axis == time_axis else "" for axis in range(4)],
        "space origin": to_ras[:3, 3],
        f"axis {time_axis} index values": " ".join(f"{time:.3f}" for time in clip.frame_times),
    }
    nrrd.write(str(path), np.moveaxis(clip.frames.T, 3, time_axis), header, compression_level=1)
    return path


def write_nifti(voxels, grid, path, version=nibabel.Nifti1Image, byte_order="<", intent="none"):
    """``voxels`` are in NIfTI's order, x first. Like nibabel's users, this sets only the sform."""
    header = version.header_class(endianness=byte_order)
    header.set_intent(intent)
    version(voxels, RAS_TO_LPS @ grid.index_to_world, header, dtype=voxels.dtype).to_filename(path)
    return path


def _dicom(sop_class):
    data = pydicom.Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    data.file_meta.MediaStorageSOPClassUID = data.SOPClassUID = sop_class
    data.file_meta.MediaStorageSOPInstanceUID = data.SOPInstanceUID = "1.2.3"
    return data


def _save(data, path):
    is_old = pydicom.__version__.startswith("2.")
    data.save_as(path, **({"write_like_original": False} if is_old else {"enforce_file_format": True}))
    return path


def write_cine(grey, path, colours):
    """Frames (t, rows, columns) of bytes, stored under that photometric interpretation."""
    data, neutral = _dicom(pydicom.uid.UltrasoundMultiFrameImageStorage), np.full_like(grey, 128)
    data.NumberOfFrames, data.Rows, data.Columns = grey.shape
    data.BitsAllocated, data.BitsStored, data.HighBit, data.PixelRepresentation = 8, 8, 7, 0
    stored = {"MONOCHROME2": [grey], "RGB": [grey] * 3, "YBR_FULL": [grey, neutral, neutral]}.get(colours, [255 - grey])
    data.PhotometricInterpretation, data.SamplesPerPixel, data.PlanarConfiguration = colours, len(stored), 0
    data.PixelData = np.stack(stored, -1).tobytes()
    for tag in (0x00281101, 0x00281102, 0x00281103) * (colours == "PALETTE COLOR"):
        data.add_new(tag, "US", [256, 0, 16])
        data.add_new(tag + 0x100, "OW", np.arange(256, dtype="<u2")[::-1].tobytes())
    return _save(data, path)


def write_qlab(clip, path, patient="Doe^Jane"):
    data = _dicom("1.2.840.113543.6.6.1.3.10002")
    data.PatientName, data.FrameTime, data.BitsAllocated = patient, 50, 8
    data.NumberOfFrames, slices, data.Rows, data.Columns = clip.frames.shape
    data.PhysicalDeltaX, data.PhysicalDeltaY, between_slices = (clip.grid.spacing / 10).tolist()
    block = data.private_block(0x3001, "Philips3D", create=True)
    block.add_new(0x01, "UL", slices)
    block.add_new(0x03, "FD", between_slices)
    data.PixelData = clip.frames.tobytes()
    return _save(data, path)

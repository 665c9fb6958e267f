"""Clips written as other programs write them."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import FileMetaDataset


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


def write_qlab(clip, path, patient="Doe^Jane"):
    data = pydicom.Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    data.file_meta.MediaStorageSOPClassUID = data.SOPClassUID = "1.2.840.113543.6.6.1.3.10002"
    data.file_meta.MediaStorageSOPInstanceUID = data.SOPInstanceUID = "1.2.3"
    data.PatientName, data.FrameTime, data.BitsAllocated = patient, 50, 8
    data.NumberOfFrames, slices, data.Rows, data.Columns = clip.frames.shape
    data.PhysicalDeltaX, data.PhysicalDeltaY, between_slices = (clip.grid.spacing / 10).tolist()
    block = data.private_block(0x3001, "Philips3D", create=True)
    block.add_new(0x01, "UL", slices)
    block.add_new(0x03, "FD", between_slices)
    data.PixelData = clip.frames.tobytes()
    data.save_as(path, enforce_file_format=True)
    return path

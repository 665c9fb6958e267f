"""The tools that users run today, on the first frame and inside the sectors. Clips must have upright grids.

Each returns the moving-to-fixed matrix and the seconds of the registration call alone.
"""

import io
import sys
import time

import itk
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation


def _frame_and_sector(frames):
    return frames[0].astype(np.float32), ndimage.binary_erosion(frames.any(0), iterations=2).astype(np.uint8)


def _itk_images(frames, spacing, origin):
    images = [itk.image_from_array(array) for array in _frame_and_sector(frames)]
    for image in images:
        image.SetSpacing([*map(float, spacing)])
        image.SetOrigin([*map(float, origin)])
    return images


def _run_elastix(fixed, moving, kind, settings):
    parameters = itk.ParameterObject.New()
    defaults = parameters.GetDefaultParameterMap(*kind)
    defaults.update({name: value.split() for name, value in (settings | {"WriteResultImage": "false"}).items()})
    parameters.AddParameterMap(defaults)
    began = time.perf_counter()
    try:
        found = itk.elastix_registration_method(
            fixed[0], moving[0], fixed_mask=fixed[1], moving_mask=moving[1], parameter_object=parameters
        )[1]
    except RuntimeError:  # it gives up when too few samples fall inside both sectors
        found = None
    return found and found.GetParameterMap(0), time.perf_counter() - began


def _images_of(*clips):
    return [_itk_images(clip.frames, clip.grid.spacing, clip.grid.origin) for clip in clips]


def _rigid(fixed, moving):
    settings = {
        "Metric": "AdvancedNormalizedCorrelation",
        "ImageSampler": "RandomSparseMask",
        "MaximumNumberOfIterations": "500",
        "AutomaticTransformInitialization": "true",
        "RequiredRatioOfValidSamples": "0.05",
    }
    found, seconds = _run_elastix(fixed, moving, ("rigid", 3), settings)
    to_moving = np.eye(4)
    if found:
        x, y, z, *shift = map(float, found["TransformParameters"])
        centre = np.array(found["CenterOfRotationPoint"], float)
        to_moving[:3, :3] = Rotation.from_euler("yxz", [y, x, z]).as_matrix()
        to_moving[:3, 3] = centre + shift - to_moving[:3, :3] @ centre
    return np.linalg.inv(to_moving), seconds


def elastix(fixed, moving):
    return _rigid(*_images_of(fixed, moving))


def elastix_bspline(fixed, moving, control_spacing):
    """Five levels of 100 iterations, NCC and bending energy. Returns a function of points, and the seconds."""
    from echo_multiview import Grid
    from echo_multiview.core.deformation import Deformation

    settings = {
        "Metric": "AdvancedNormalizedCorrelation TransformBendingEnergyPenalty",
        "MaximumNumberOfIterations": "100",
        "ImageSampler": "RandomSparseMask",  # this and the next two, or it gives up on a sector
        "ErodeMask": "false",
        "RequiredRatioOfValidSamples": "0.05",
    }
    found, seconds = _run_elastix(*_images_of(fixed, moving), ("bspline", 5, control_spacing), settings)
    size, spacing, origin = (np.array(found[f"Grid{name}"], float) for name in ("Size", "Spacing", "Origin"))
    grid = Grid.from_geometry(tuple(size[::-1].astype(int)), spacing, origin)
    return Deformation(np.array(found["TransformParameters"], float).reshape(3, *grid.shape), grid), seconds


def greedy(fixed, moving):
    """With its random search over all rotations."""
    from picsl_greedy import Greedy3D
    from writers import volume_image

    arrays = [
        (array.astype(np.float32), clip.grid) for clip in (fixed, moving) for array in _frame_and_sector(clip.frames)
    ]
    images = dict(
        zip(("fixed", "fixed_sector", "moving", "moving_sector"), (volume_image(*each) for each in arrays), strict=True)
    )
    inputs = "-i fixed moving -gm fixed_sector -mm moving_sector -o found"
    method = "-a -dof 6 -m WNCC 2x2x2 -n 60x30x0 -ia-image-centers -search 2000 any 20 -seed 1 -threads 2 -V 0"
    program, began = Greedy3D(), time.perf_counter()
    program.execute(f"{method} {inputs}", out=io.StringIO(), found=None, **images)
    seconds, signs = time.perf_counter() - began, np.array([-1, -1, 1, 1])
    return np.linalg.inv(np.array(program["found"]) * np.outer(signs, signs)), seconds


if __name__ == "__main__":  # the least that a user's own script does: FIXED MOVING OUTPUT
    clips = [itk.imread(path) for path in sys.argv[1:3]]
    inputs = [_itk_images(np.asarray(clip), [*clip.GetSpacing()][:3], [*clip.GetOrigin()][:3]) for clip in clips]
    np.savetxt(sys.argv[3], _rigid(*inputs)[0])

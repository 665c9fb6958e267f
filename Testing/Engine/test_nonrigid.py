from functools import reduce

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.interpolate import BSpline
from scipy.spatial.transform import Rotation

from echo_multiview import Clip, register
from echo_multiview.core.deformation import Deformation
from echo_multiview.core.grid import Grid, affine, transform_points
from echo_multiview.numerics import splines
from echo_multiview.numerics.splines import SplineSolver, displacements_on, lattice_over, without_folds
from echo_multiview.numerics.tensors import to_array, to_tensor
from fusion_quality import smallest_jacobian
from hard_cases import with_frames
from known_deformation import KnownDeformation


def test_scattered_points_and_lattices_both_give_scipys_spline():
    random = np.random.default_rng(0)
    grid = Grid.from_geometry((9, 8, 7), (3, 4, 5), (40, -7, 3), Rotation.random(random_state=1).as_matrix())
    lattice = lattice_over(grid, 11)
    coefficients = np.pad(random.normal(0, 3, (3, *np.subtract(lattice.shape, 6))), ((0, 0), *[(3, 3)] * 3))
    voxels = transform_points(grid.index_to_world, np.indices(grid.shape).reshape(3, -1)[::-1].T)
    points = np.concatenate([voxels, grid.centre + random.normal(0, 50, (500, 3))])  # many beyond the lattice
    places = transform_points(np.linalg.inv(lattice.index_to_world), points).T[::-1]
    expected = np.stack([ndimage.map_coordinates(each, places, prefilter=False) for each in coefficients], 1)
    assert np.allclose(Deformation(coefficients, lattice)(points) - points, expected, atol=1e-9)
    on_grid = to_array(displacements_on(grid, to_tensor(coefficients), lattice))
    assert np.allclose(on_grid.reshape(3, -1).T, expected[: len(voxels)], atol=1e-5)


@pytest.mark.parametrize("coarseness", [1, 2])
def test_the_solvers_step_is_that_of_a_dense_solve(coarseness, monkeypatch):
    monkeypatch.setattr(splines, "_SOLVER_STEPS", 600)  # to convergence
    random, spacing, weight = np.random.default_rng(0), 12.0, 3e4
    grid = Grid.from_geometry((4, 5, 3), (6, 7, 8))  # so coarse that each of the solver's cells is one voxel
    lattice = lattice_over(grid, spacing)
    free = [length - 6 for length in lattice.shape]
    count, voxels = np.prod(free), np.flatnonzero(random.random(grid.shape) < 0.8)
    start, gradient = random.normal(size=(3, *free)), random.normal(size=(3, len(voxels)))
    jacobian = random.normal(size=(4, 3, len(voxels)))
    hessian = np.einsum("cap,cbp->abp", jacobian, jacobian)

    def kron(factors):
        return reduce(np.kron, factors)

    def cubic(places, controls):
        element = BSpline.basis_element(range(-2, 3), extrapolate=False)
        return np.nan_to_num(element(places[:, None] + 1 - np.arange(controls)))

    axes = zip(grid.shape, grid.spacing[::-1], free, strict=True)
    basis = kron([cubic(np.arange(length) * step / spacing, n) for length, step, n in axes])[voxels]
    spread = np.eye(count) if coarseness == 1 else kron([cubic(np.arange(n) / 2, (n - 1) // 2 + 4) for n in free])
    bending = np.eye(count) / splines._FADING**4
    for first in np.eye(3, dtype=int):
        for second in np.eye(3, dtype=int):
            derivative = kron([np.diff(np.eye(n), order, 0) for n, order in zip(free, first + second, strict=True)])
            bending += derivative.T @ derivative / spacing**4
    bending *= 2 * weight / np.prod(np.subtract(free, 2))
    design = basis @ spread
    matrix = np.block([[design.T @ (entry[:, None] * design) for entry in row] for row in hessian])
    matrix += splines._DAMPING * matrix.diagonal().mean() * np.eye(len(matrix))
    matrix += np.kron(np.eye(3), spread.T @ bending @ spread)
    slope = (gradient @ basis + start.reshape(3, -1) @ bending) @ spread
    expected = np.linalg.solve(matrix, -slope.ravel()).reshape(3, -1) @ spread.T

    rim = ((0, 0), *[(3, 3)] * 3)
    solver = SplineSolver(lattice, grid, torch.tensor(voxels.tolist()), coarseness, weight)
    step = to_array(solver.newton_step(*map(to_tensor, (np.pad(start, rim), gradient, hessian))))
    assert np.linalg.norm(step - np.pad(expected.reshape(3, *free), rim)) < 1e-3 * np.linalg.norm(expected)


def test_it_is_off_by_default(result):
    assert result.deformations == {}


@pytest.mark.parametrize("upsampling", [1, 2])
def test_a_known_deformation_is_removed(study, upsampling):
    """Finer voxels are taken in blocks of two, whose middles are no voxel's."""
    clip = study[0].clip
    volume = ndimage.zoom(clip.frames[0], upsampling, order=1)
    known = KnownDeformation(Clip(volume[None], clip.grid.part(0, 1 / upsampling, volume.shape)))
    result = register(known.fixed, known.moving, nonrigid="end-diastole")
    assert (
        known.removed(transform_points(np.linalg.inv(result.moving_to_fixed), result.deformations[0](known.points)))
        > 0.97
    )
    assert smallest_jacobian(result.deformations[0]) > 0


def test_it_never_folds_even_unrestrained_on_another_heart(study, stranger):
    loose = {"bending_weight": 0, "control_spacing": 8, "fixed_mask": study[0].mask, "moving_mask": stranger.mask}
    result = register(study[0].clip, stranger.clip, nonrigid="end-diastole", align_time=False, **loose)
    assert np.abs(result.deformations[0].coefficients).max() > 2
    assert smallest_jacobian(result.deformations[0]) > 0


def test_a_spline_that_would_fold_is_damped_until_it_cannot():
    lattice = Grid.from_geometry((9, 10, 11), (8, 9, 10))
    wild = np.pad(np.random.default_rng(0).normal(0, 25, (3, 3, 4, 5)), ((0, 0), (3, 3), (3, 3), (3, 3)))
    assert smallest_jacobian(Deformation(wild, lattice)) < 0
    assert (
        0
        < smallest_jacobian(Deformation(to_array(without_folds(to_tensor(wild), lattice)).astype(float), lattice))
        < 0.9
    )


def test_masks_are_used_when_given(study):
    masks = {"fixed_mask": study[0].mask, "moving_mask": study[1].mask}
    dice = register(study[0].clip, study[1].clip, nonrigid="end-diastole", **masks).dice
    assert dice.after_nonrigid > dice.after


def test_each_frame_gets_its_own(study):
    count = 4
    fixed = with_frames(study[0], study[0].clip.frames[np.arange(count) * len(study[0].clip.frames) // count])
    deformations = register(fixed.clip, study[1].clip, nonrigid="each-frame").deformations
    assert [*deformations] == [*range(count)]
    assert not np.allclose(deformations[0].coefficients, deformations[2].coefficients, atol=0.05)


def test_a_2d_clip_bends_only_within_its_plane(study):
    clip = study[0].clip
    frames = np.ascontiguousarray(clip.frames[:, None, :, clip.grid.shape[1] // 2])
    plane = Clip(frames, Grid.from_geometry(frames.shape[1:], clip.grid.spacing[[0, 2, 1]]))
    rows = np.arange(frames.shape[2])
    waved = np.stack([np.roll(frames[:, :, row], round(1.4 * np.sin(row / 9)), -1) for row in rows], 2)
    coefficients = register(plane, Clip(waved, plane.grid), nonrigid="end-diastole").deformations[0].coefficients
    assert np.abs(coefficients[0]).max() > 1
    assert np.abs(coefficients[2]).max() < 1e-6


@pytest.mark.parametrize(("shift", "bending_weight"), [(0, 0), (0, 1), (500, 1)])
def test_a_copy_is_not_bent_whether_it_fits_or_lies_far_away(study, shift, bending_weight):
    clip, settings = study[0].clip, {"method": "none", "nonrigid": "end-diastole", "bending_weight": bending_weight}
    result = register(clip, clip.moved(affine(shift=shift)), **settings)
    assert np.abs(result.deformations[0].coefficients).max() < 0.01

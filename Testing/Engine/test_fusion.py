from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from echo_multiview import InputError, apply, fuse, register, register_views
from echo_multiview.core.grid import affine
from echo_multiview.core.settings import FUSION_MODES
from echo_multiview.preparation.carrying import resample_frames
from echo_multiview.simulation import simulate_study
from fusion_quality import Ventricle, cut_bent_and_reposed, on_fixed_grid
from hard_cases import sector_of, with_frames
from phantom import BLOOD, SECTOR, WALL, X, Y, Z, ball, balls, clip_of, distance, phases, radius, step
from shared_data import REAL_CLIPS, real_clip


@pytest.mark.parametrize("mode", FUSION_MODES)
@pytest.mark.parametrize("second", [120, 60])
def test_constant_sectors_fuse_to_the_fixed_ones_constant_up_to_every_edge(study, mode, second):
    clips = [
        with_frames(view, (sector_of(view) * np.uint8(value))[None].repeat(3, 0)).clip
        for view, value in zip(study[::2], (120, second), strict=True)
    ]
    fused = fuse(clips, [study[2].true_pose(study[0])], mode=mode)
    assert np.unique(fused.frames).tolist() == [0, 120]
    moved = next(resample_frames(clips[1].moved(study[2].true_pose(study[0])), fused.grid))
    union = (moved > 0) | (next(resample_frames(clips[0], fused.grid)) > 0)
    assert np.array_equal(fused.frames[0] > 0, union)
    assert fused.field_of_view_gain == pytest.approx(union.sum() / sector_of(study[0]).sum())
    assert (moved > 0).sum() * fused.grid.voxel_volume == pytest.approx(
        sector_of(study[2]).sum() * clips[1].grid.voxel_volume, rel=0.01
    )


def test_fusion_extends_the_fixed_grid_keeps_its_timing_and_raises_contrast_without_blur(study):
    clips = [view.clip for view in study]
    fused = fuse(clips, register_views(clips))
    assert fused.grid.shares_lattice(clips[0].grid)
    assert (fused.frame_times, fused.frames.dtype) == (clips[0].frame_times, np.uint8)
    assert fused.field_of_view_gain > 1.4
    alone, together = (
        Ventricle(study[0]).contrast_and_sharpness(frame)
        for frame in (clips[0].frames[0], on_fixed_grid(fused, clips[0])[0])
    )
    assert (together / alone > [1.35, 0.88]).all()


@pytest.mark.parametrize("smooth", ["nearest", "smooth"])
def test_a_rolled_dimmer_copy_is_matched_in_time_and_gain(study, smooth):
    clip = study[0].clip
    copy = replace(clip, frames=np.roll(clip.frames, 5, 0) * np.float32(0.004))
    fused = fuse([clip, copy], [register(clip, copy, time_interpolation=smooth)], mode="mean")
    assert np.abs(on_fixed_grid(fused, clip) - clip.frames.astype(float))[:, sector_of(study[0])].mean() < 1


def test_a_shadow_does_not_darken_what_another_view_sees(study):
    clip = study[0].clip
    shadow = np.zeros(clip.grid.shape)
    shadow[25:, 20:46, 44:] = 1
    shade = 1 - 0.8 * ndimage.gaussian_filter(shadow, 1.5)
    shadowed = replace(clip, frames=np.ceil(clip.frames * shade).astype(np.uint8))
    deep = (shade < 0.25) & ndimage.binary_erosion(sector_of(study[0]), iterations=3)
    for views in ([clip, shadowed], [shadowed, clip]):
        weighted, mean = (fuse(views, [np.eye(4)], mode=mode).frames[0][deep].mean() for mode in ("weighted", "mean"))
        assert weighted / clip.frames[0][deep].mean() == pytest.approx(1, abs=0.08)
        assert mean < 0.7 * weighted


def test_a_shadow_leaves_no_dark_blotches_in_even_tissue():
    fixed, lit, shadowed = (view.clip for view in simulate_study(["apical", "offaxis1", "parasternal"], seed=0))
    results = register_views([fixed, lit, shadowed])
    fused = fuse([fixed, lit, shadowed], results)
    seen, hidden = (apply(*each, onto=fused).frames.mean(0) for each in zip(results, (lit, shadowed), strict=True))
    is_shared = ndimage.binary_erosion((seen > 0) & (hidden > 0), iterations=3)
    in_shadow = is_shared & (ndimage.gaussian_filter(hidden, 2) < 0.5 * ndimage.gaussian_filter(seen, 2))
    assert in_shadow.sum() > 1000
    assert np.percentile(fused.frames.mean(0)[in_shadow] / seen[in_shadow], 5) > 0.5


@pytest.mark.parametrize("mode", FUSION_MODES)
def test_no_seam_where_a_brighter_view_ends(study, mode):
    sector = sector_of(study[0])
    ramp = np.linspace(-30, 30, sector.shape[0])[:, None, None]
    half = sector & (np.arange(sector.shape[2]) < 42)
    clips = [
        with_frames(study[0], frame[None].astype(np.float32)).clip for frame in (100.0 * sector, (100 + ramp) * half)
    ]
    fused = fuse(clips, [np.eye(4)], mode=mode).frames[0]
    assert np.abs(fused[..., 41] - fused[..., 42])[ndimage.binary_erosion(sector, iterations=4)[..., 42]].max() < 3


def test_wavelet_keeps_the_brightest_structure_and_averages_the_speckle(study):
    clips, poses = [view.clip for view in study], [view.true_pose(study[0]) for view in study[1:]]
    mean, maximum, wavelet = (
        fuse(clips, poses, mode=mode).frames[0].astype(float) for mode in ("mean", "maximum", "wavelet")
    )
    differs = ndimage.binary_erosion(mean > 0, iterations=3) & (maximum > mean + 2)
    assert wavelet[differs].mean() > mean[differs].mean() + 0.5 * (maximum - mean)[differs].mean()
    assert ndimage.laplace(wavelet)[differs].std() < ndimage.laplace(maximum)[differs].std()


def test_doubtful_views_stay_out_unless_asked_for(study, result):
    clips, doubtful = [study[0].clip, study[1].clip], replace(result, reliable=False)
    without = fuse(clips, [doubtful])
    assert (without.left_out, without.field_of_view_gain) == (("offaxis1",), 1)
    assert np.array_equal(without.frames, clips[0].frames)
    assert fuse(clips, [doubtful], include_doubtful=True).view_names == ("apical", "offaxis1")
    with pytest.raises(InputError, match="take 1 results, not 0"):
        fuse(clips, [])


@pytest.mark.parametrize("mode", FUSION_MODES)
@pytest.mark.parametrize("convert", [np.uint8, lambda frames: frames * np.float32(0.37) - 1000])
def test_a_view_fused_with_its_copy_comes_back_unchanged(mode, convert):
    clip = clip_of(balls(phases(6)), seed=0)
    clip = replace(clip, frames=convert(clip.frames))
    fused = fuse([clip, clip], [np.eye(4)], mode=mode)
    assert fused.bends_mm == (0, 0)
    assert np.allclose(fused.frames, clip.frames, rtol=0, atol=2e-3)


def fused_with_the_odd_one_in_any_place(odd, usual):
    """Of three views, each with its own speckle, the odd one being the fixed view and then a moving one."""
    for volumes in ([odd, usual, usual], [usual, odd, usual]):
        clips = [clip_of(each, seed) for seed, each in enumerate(volumes)]
        yield fuse(clips, [np.eye(4)] * 2, bend=False).frames


def test_a_wall_that_drops_out_in_the_other_views_is_kept():
    whole = balls(phases(6))
    gap = step(X - 12) * step(16 - np.hypot(Y, Z - 75)) * step(42 - distance())
    lost = whole + gap * (np.minimum(whole, 55) - whole)
    wall = (gap > 0.9) & (whole > 0.9 * WALL)
    for fused in fused_with_the_odd_one_in_any_place(whole, lost):
        assert fused[wall].mean() > 55 + 0.8 * (whole[wall].mean() - 55)


def test_a_thin_leaflet_that_one_view_sees_is_kept():
    heights = 75 + 5 * np.cos(2 * np.pi * phases(6))[:, None, None, None]
    leaflet = np.exp(-0.5 * ((Z - heights) / 1.3) ** 2) * step(12 - np.hypot(X, Y))
    plain = balls(phases(6))
    for fused in fused_with_the_odd_one_in_any_place(plain + 110 * leaflet, plain):
        assert fused[leaflet > 0.7].mean() > BLOOD + 0.7 * 110 * leaflet[leaflet > 0.7].mean()


def test_near_field_clutter_gives_way_to_a_view_from_the_other_side():
    plain = balls(phases(6))
    clutter = 110 * np.exp(-((Z / 30) ** 2)) * (1 + 0.4 * np.sin(Z / 1.5))
    opposite = affine(np.diag([1, -1, -1]), (0, 0, 112))
    other = clip_of([ball(phase, (0, 0, -38)) for phase in phases(6)], seed=1)
    fused = fuse([clip_of(plain + clutter, seed=0), other], [opposite], bend=False)
    near = SECTOR & (Z > 8) & (Z < 25)
    assert (on_fixed_grid(fused, other) - plain)[:, near].mean() < 0.25 * clutter[near].mean()


def test_a_hazy_fixed_view_does_not_wash_out_the_grey_scale():
    plain = balls(phases(6))
    clear, hazy = clip_of(plain, seed=0), clip_of(50 + 0.8 * plain, seed=1)
    cavity, wall = distance() < 12, abs(distance() - radius(0) - 4.5) < 2
    for views in ([clear, hazy], [hazy, clear]):
        frame = fuse(views, [np.eye(4)], bend=False).frames[0]
        assert frame[cavity].mean() == pytest.approx(BLOOD, abs=5)
        assert frame[wall].mean() == pytest.approx(clear.frames[0][wall].mean(), rel=0.12)


@pytest.mark.shared
@pytest.mark.parametrize(("name", "seed"), [(REAL_CLIPS[0], 1), (REAL_CLIPS[2], 0)])
def test_a_real_clip_that_was_cut_bent_and_moved_is_put_together_again(name, seed):
    clip = real_clip(name)
    first, second, _ = cut_bent_and_reposed(clip, seed)
    fused = on_fixed_grid(fuse([first, second], [register(first, second)], include_doubtful=True), first)
    has_echo = clip.frames.max(0) > 5
    seen = fused.any(0) & has_echo
    assert seen.sum() > 0.9 * has_echo.sum()
    assert np.corrcoef(fused[:, seen].ravel(), clip.frames[:, seen].ravel())[0, 1] > 0.98

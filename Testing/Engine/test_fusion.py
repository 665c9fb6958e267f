from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from echo_multiview import InputError, fuse, register, register_views
from echo_multiview.core.settings import FUSION_MODES
from echo_multiview.preparation.carrying import resample_frames
from fusion_quality import contrast_and_sharpness, on_fixed_grid
from hard_cases import sector_of, with_frames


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


def test_fusion_extends_the_fixed_grid_keeps_its_timing_and_raises_contrast(study):
    clips = [view.clip for view in study]
    fused = fuse(clips, register_views(clips))
    assert fused.grid.shares_lattice(clips[0].grid)
    assert (fused.frame_times, fused.frames.dtype) == (clips[0].frame_times, np.uint8)
    assert fused.field_of_view_gain > 1.4
    alone, together = (
        contrast_and_sharpness(frame, study[0])[0] for frame in (clips[0].frames[0], on_fixed_grid(fused, clips[0])[0])
    )
    assert together > 1.1 * alone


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

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from echo_multiview import Clip, Grid, fuse, read_sequence, register
from echo_multiview.preparation.sector import enclosed
from echo_multiview.preparation.statistics import inspect_clip
from shared_data import DATA, REAL_CLIPS, error, real_clip


def in_padding(noise):
    def spoil(frames, random):
        return np.where(frames.max(0) > 0, frames, noise(random, frames.shape)).astype(frames.dtype)

    return spoil


def ringing(frames, _random):
    """Half a voxel there and back by cubic splines, with the clean voxels put back where they are."""
    kernel = np.zeros(25)
    kernel[12] = 1
    kernel = ndimage.shift(ndimage.shift(kernel, 0.5), -0.5)
    back = frames.astype(np.float32)
    for axis in (1, 2, 3):
        back = ndimage.convolve1d(back, kernel, axis)
    return np.where(frames.max(0) > 0, frames, back)


def standardised(frames, _random):
    axes = (1, 2, 3)
    return ((frames - frames.mean(axes, keepdims=True)) / frames.std(axes, keepdims=True)).astype(np.float32)


SPOILED = {
    "stray ones": in_padding(lambda random, shape: random.random(shape) < 0.1),
    "rare strays": in_padding(lambda random, shape: 3 * (random.random(shape) < 0.002)),
    "still strays": in_padding(lambda random, shape: random.random(shape[1:]) < 0.3),
    "noise floor": in_padding(lambda random, shape: random.integers(0, 5, shape)),
    "noise everywhere": lambda frames, random: frames + random.normal(0, 2, frames.shape).astype(np.float32),
    "ringing": ringing,
    "frames standardised": standardised,
    "frames offset": lambda frames, random: frames + random.integers(-9, 9, (len(frames), 1, 1, 1), np.int16),
}


def spoiled(clip, kind):
    frames = SPOILED[kind](clip.frames, np.random.default_rng(0))
    frames.flags.writeable = False
    return replace(clip, frames=frames)


def sector_of(clip):
    statistics = inspect_clip(clip)
    return enclosed((statistics.clip.frames != statistics.clip.frames.dtype.type(statistics.padding)).any(0))


def share_that_differs(sector, clean):
    return (sector != clean).sum() / clean.sum()


@pytest.mark.parametrize("kind", SPOILED)
def test_nearly_constant_padding_gives_the_clean_sector_pose_and_verdict(study, result, kind):
    fixed, moving = (spoiled(view.clip, kind) for view in study[:2])
    assert share_that_differs(sector_of(moving), sector_of(study[1].clip)) < (0.1 if kind == "ringing" else 0.01)
    found = register(fixed, moving)
    clean = replace(study[1], to_heart=study[0].to_heart @ result.moving_to_fixed)
    assert found.reliable
    assert error(study[0], clean, found.moving_to_fixed).tre < 0.5
    assert found.overlap == pytest.approx(result.overlap, abs=0.03)


@pytest.fixture(scope="module")
def clean_fusion(study, result):
    return fuse([view.clip for view in study[:2]], [result.moving_to_fixed])


@pytest.mark.parametrize("kind", ["stray ones", "noise floor", "ringing"])
def test_it_gives_the_clean_fusion(study, result, clean_fusion, kind):
    fused = fuse([spoiled(view.clip, kind) for view in study[:2]], [result.moving_to_fixed])
    assert fused.frames.sum(dtype=float) == pytest.approx(clean_fusion.frames.sum(dtype=float), rel=0.02)
    assert fused.field_of_view_gain == pytest.approx(clean_fusion.field_of_view_gain, rel=0.02)


@pytest.mark.parametrize("level", [77, 255])
def test_noisy_padding_that_is_not_black(study, level):
    frames = study[0].clip.frames
    noise = np.random.default_rng(0).integers(level - 2, level + 1, frames.shape, np.uint8)
    clip = replace(study[0].clip, frames=np.where(frames.max(0) > 0, frames, noise))
    assert share_that_differs(sector_of(clip), sector_of(study[0].clip)) < 0.02


def test_black_blood_is_still_data(study):
    blood = study[0].mask.voxels.all(0)
    clip = replace(study[0].clip, frames=study[0].clip.frames * ~blood)
    assert sector_of(spoiled(clip, "noise floor"))[blood].all()


def test_clean_clips_and_crops_without_padding_are_left_alone(study):
    clip = study[0].clip
    assert inspect_clip(clip).clip is clip
    random = np.random.default_rng(0)
    for centre in random.choice(np.argwhere(ndimage.minimum_filter(sector_of(clip), 13, mode="constant")), 20):
        box = tuple(slice(middle - 6, middle + 7) for middle in centre)
        crop = Clip(clip.frames[(slice(None), *box)], clip.grid.part(0, 1, (13, 13, 13)))
        assert sector_of(crop).all()


def test_the_air_around_a_stack_of_thick_slices_is_data(study):
    clip = spoiled(study[0].clip, "noise everywhere")
    frames = clip.frames[:, ::5]
    assert sector_of(Clip(frames, clip.grid.part(0, (1, 1, 5), frames.shape[1:]))).all()


def cine(study):
    frames = study[0].clip.frames[:, None, :, 33].repeat(3, 2).repeat(3, 3)
    return Clip(frames, Grid.from_geometry(frames.shape, 0.9))


GRAPHICS = {
    "name": lambda pen, width, height, number: pen.text((2, 2), "Doe, Jane", 255),
    "name at first": lambda pen, width, height, number: number == 0 and pen.text((2, 2), "Doe, Jane", 255),
    "clock": lambda pen, width, height, number: pen.text((width - 50, 2), f"12:00:{number:02}", 255),
    "trace": lambda pen, width, height, number: pen.line([(2, 20), (2, height - 2), (20 * number, height - 2)], 200),
    "banner": lambda pen, width, height, number: pen.rectangle([0, 0, width, 14], 120),
    "border": lambda pen, width, height, number: pen.rectangle([0, 0, width - 1, height - 1], outline=90, width=3),
}


@pytest.mark.parametrize("drawn", [*GRAPHICS, "all"])
def test_what_is_drawn_on_the_screen_is_not_the_sector_of_a_cine(study, drawn):
    frames = np.pad(cine(study).frames, [(0, 0), (0, 0), (14, 14), (14, 14)])
    clean = Clip(frames.copy(), Grid.from_geometry(frames.shape, 0.9))
    assert inspect_clip(clean).clip is clean
    for number, frame in enumerate(frames):
        picture = Image.fromarray(frame[0])
        for draw in GRAPHICS.values() if drawn == "all" else [GRAPHICS[drawn]]:
            draw(ImageDraw.Draw(picture), *picture.size, number)
        frame[0] = picture
    sector = sector_of(replace(clean, frames=frames))
    assert share_that_differs(sector, sector_of(clean)) < 0.02


def test_still_tissue_around_the_heart_of_a_cine_is_not_taken_for_graphics(study):
    clip = cine(study)
    moves = ndimage.binary_erosion(sector_of(clip)[0], iterations=20)
    clip = replace(clip, frames=np.where(moves, clip.frames, clip.frames[0]))
    assert inspect_clip(clip).clip is clip


@pytest.mark.shared
@pytest.mark.parametrize("name", REAL_CLIPS)
def test_real_clips_are_left_alone_and_recovered(name):
    clip = real_clip(name)
    assert inspect_clip(clip).clip is clip
    for kind in ("stray ones", "frames standardised"):
        assert share_that_differs(sector_of(spoiled(clip, kind)), sector_of(clip)) < 0.03


@pytest.mark.shared
def test_a_real_cine_loses_its_text_and_real_mr_nothing():
    clip = read_sequence(DATA / "real/pydicom-us-cine/examples_ybr_color.dcm", planar=True, spacing=0.8)
    sector = sector_of(clip)[0]
    assert sector[70:190, 130:210].all()
    assert not sector[215:].any()
    assert not sector[:, 305:].any()
    mr = real_clip("sunnybrook-cine-mr/SCD0000101_cine.mha")
    assert inspect_clip(mr).clip is mr

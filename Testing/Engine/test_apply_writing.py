"""Burnt-in writing, which may name a patient, is not carried; and no measured value is lost with it."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from echo_multiview import Clip, apply
from echo_multiview.core.identity import ViewIdentity


def channel(view, kind):
    """Its frames, and the ink in which a name would be written on them."""
    frames = view.clip.frames
    random = np.random.default_rng(0)
    flow = random.normal(0, 30, frames.shape).astype(np.float32)
    jets = np.zeros(frames.shape[1:], bool)
    jets[30:50, 32, 30] = jets[55, 20:40, 50] = True
    return {
        "the view": (frames, 255),
        "filtered": (frames // 2, 127),
        "cavity": (flow * (view.mask.voxels | jets), 100),
        "jets": (flow * jets, -100),
        "jets in one volume": (flow[:1] * jets, 100),
        "offset": (np.where(frames.any(0), 128 + flow * view.mask.voxels, 0).clip(0, 255).astype(np.uint8), 255),
        "NaN": (np.where(view.mask.voxels, flow, np.nan), 100),
    }[kind]


@pytest.mark.parametrize("kind", ["the view", "filtered", "cavity", "jets", "jets in one volume", "offset", "NaN"])
def test_a_clip_is_carried_as_if_nothing_were_written_on_it(study, result, kind):
    grid = study[1].clip.grid
    frames, ink = channel(study[1], kind)
    picture = Image.new("1", grid.shape[:0:-1])
    ImageDraw.Draw(picture).text((1, 0), "DOE", 1, ImageFont.load_default(9))
    written = np.zeros(grid.shape, bool)
    written[:20] = np.asarray(picture)
    onto = Clip(np.zeros((len(result.frame_pairing), *grid.shape), np.uint8), grid)

    def carried(voxels):
        clip = Clip(voxels, grid, "flow")
        view = ViewIdentity.of(clip) if kind == "the view" else replace(result.moving_view, fingerprint="another")
        return apply(replace(result, moving_view=view, moving_to_fixed=np.eye(4)), clip, onto=onto)

    plain, named = carried(frames), carried(np.where(written, frames.dtype.type(ink), frames))
    assert not named.frames[:, written].any()
    assert np.count_nonzero(named.frames != plain.frames) <= 0.002 * np.count_nonzero(plain.frames)
    assert set(named.notes) - set(plain.notes) == {"The writing outside the sector of 'flow' is left out."}

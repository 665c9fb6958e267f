"""The fused clip against the views that it is made of."""

import itertools
from dataclasses import replace

import numpy as np
from measuring import head, needs_shared_data, row
from scipy import ndimage

import clinic_cases
from echo_multiview import fuse, register, register_views
from echo_multiview.core.mapping import ViewMapping
from echo_multiview.core.settings import FUSION_MODES
from echo_multiview.preparation.carrying import carry_frames
from echo_multiview.simulation import WINDOWS, simulate_recording, simulate_study
from fusion_quality import (
    Ventricle,
    cut_bent_and_reposed,
    on_fixed_grid,
    smallest_jacobian,
    true_pairing,
    volume_errors,
)
from shared_data import REAL_CLIPS, SUBJECTS, real_clip, subject

FRESH = {seed: 0.2 if seed % 2 else 0.6 for seed in range(13001, 13011)}  # the haze of each
TROUBLES = ("fast", "fibrillation", "ectopic", "breathing", "part-beat", "slow")
VOLUMES = ("Volume", "Worst", "Worst, true pairs", "Worst, true pairs and poses, not bent")
BLUR = 1.4  # mm
CUTS = 4  # of each real clip
SEAM = 3.0  # mm to either side of a cut


def clean_studies():
    for name in SUBJECTS:
        yield "outside", name, [*subject(name).values()]
    for seed, haze in FRESH.items():
        yield "own", seed, simulate_study([*WINDOWS], seed=seed, haze=haze)


def troubled_studies():
    for name in clinic_cases.SUBJECTS:
        kinds = [kind for kind in (*TROUBLES, "bent", "zoomed") if kind in clinic_cases.kinds(name)][:5]
        yield "outside", name, [clinic_cases.recording(name, kind) for kind in ("apical", *kinds)]
    for seed, haze in FRESH.items():
        kinds = np.roll(TROUBLES, seed)[:5].tolist()
        windows = ("offaxis1", "offaxis2", "parasternal", "offaxis1", "subcostal")
        others = [simulate_recording(*each, seed=seed, haze=haze) for each in zip(kinds, windows, strict=True)]
        yield "own", seed, [*simulate_study(["apical"], seed=seed, haze=haze), *others]


@needs_shared_data
def fusion():
    compare("Six clean views, at end-diastole", clean_studies(), through_the_beat=False)
    compare("A clean view and five troubled ones, all through the beat", troubled_studies(), through_the_beat=True)
    cut_clips()


def compare(title, studies, through_the_beat):
    gains = {}
    head(title, "Views", "Contrast-to-noise", "Best view's", "Sharpness", "Bend (mm)", "Jacobian", *VOLUMES)
    for source, name, views in studies:
        fixed, clips = views[0], [view.clip for view in views]
        results = register_views(clips)
        fused = fuse(clips, results)
        ventricles = {frame: Ventricle(fixed, frame) for frame in frames_measured(fixed, through_the_beat)}
        alone = measure(ventricles, fixed.clip.frames)
        for label, frames in pictures(clips, results, fused, all_modes=not through_the_beat):
            gains.setdefault(label, {}).setdefault(source, []).append(measure(ventricles, frames) / alone - 1)
        contrast, sharpness = measure(ventricles, on_fixed_grid(fused, fixed.clip))
        best = max(own_contrast(view, through_the_beat) for view in views)
        jacobian = min((smallest_jacobian(each.bend) for each in fused.mappings if each.bend), default=1.0)
        errors, *with_truth = (volume_errors(each, views) for each in (fused, *truly_paired(fused, views)))
        errors = errors[:, np.isfinite(errors).any(0)]
        volumes = (f"{np.nanmax(abs(each), initial=0):.1%}" for each in (np.nanmean(errors, 0), errors, *with_truth))
        change = f"{sharpness / alone[1] - 1:+.0%}"
        row(name, len(fused.view_names), contrast, best, change, max(fused.bends_mm), jacobian, *volumes)
    head("Over the fixed view", "Outside: contrast-to-noise", "Sharpness", "Own: contrast-to-noise", "Sharpness")
    for label, by_source in gains.items():
        row(label, *(f"{gain:+.1%}" for values in by_source.values() for gain in np.mean(values, 0)))


def truly_paired(fused, views):
    """With the true pairs of frames, where they are known; and with the true poses too, and no bend."""
    fixed, by_name = views[0], {view.clip.name: view for view in views}
    bent, rigid = [], []
    for name, mapping in zip(fused.view_names, fused.mappings, strict=True):
        view = by_name[name]
        is_known = fixed.contraction is not None and view.contraction is not None
        pairing = true_pairing(fixed, view) if is_known else mapping.frame_pairing
        bent.append(replace(mapping, frame_pairing=pairing, motion={}))
        drift = mapping.moving_drift if view.drift is None else view.drift
        rigid.append(replace(ViewMapping.steady(view.true_pose(fixed), pairing), moving_drift=drift))
    return replace(fused, mappings=tuple(bent)), replace(fused, mappings=tuple(rigid))


def frames_measured(view, through_the_beat):
    return view.mask.frame_numbers if through_the_beat else (0,)


def measure(ventricles, frames):
    return np.mean([each.contrast_and_sharpness(frames[number]) for number, each in ventricles.items()], 0)


def own_contrast(view, through_the_beat):
    """On the view's own voxels and mask, in up to eight of its frames."""
    frames = frames_measured(view, through_the_beat)
    ventricles = {frame: Ventricle(view, frame) for frame in frames[:: -(-len(frames) // 8)]}
    return float(measure(ventricles, view.clip.frames)[0])


def pictures(clips, results, fused, all_modes):
    """Each way of making one, with its frames on the fixed view's grid."""
    fixed = clips[0]
    sector, sigma = fixed.frames.max(0) > 0, BLUR / fixed.grid.spacing[::-1]
    within = np.maximum(ndimage.gaussian_filter(sector * 1.0, sigma), 1e-6)
    yield "the fixed view, blurred", [ndimage.gaussian_filter(frame * 1.0, sigma) / within for frame in fixed.frames]
    total, count = fixed.frames * 1.0, (fixed.frames > 0) * 1
    for clip, result in zip(clips[1:], results, strict=True):
        if result.reliable:
            mapping = result.mapping(fixed.frame_positions, clip.frame_positions)
            frames = np.stack([*carry_frames(clip, mapping, fixed.grid)])
            total += frames
            count += frames > 0
    yield "a plain mean", total / np.maximum(count, 1)
    yield "weighted", on_fixed_grid(fused, fixed)
    yield "weighted, not bent", on_fixed_grid(fuse(clips, results, bend=False), fixed)
    for mode in FUSION_MODES[1:] if all_modes else ():
        yield mode, on_fixed_grid(fuse(clips, results, mode=mode), fixed)


def cut_clips():
    head("A real clip, cut in two", "Reliable", "Correlation", "Not bent", "Error at the cuts, over that elsewhere")
    for name, seed in itertools.product(REAL_CLIPS, range(CUTS)):
        clip = real_clip(name)
        first, second, from_cut = cut_bent_and_reposed(clip, seed)
        result = register(first, second)
        bent, rigid = (
            on_fixed_grid(fuse([first, second], [result], bend=bend, include_doubtful=True), first)
            for bend in (True, False)
        )
        seen = (clip.frames.max(0) > 0) & (bent.max(0) > 0) & (rigid.max(0) > 0)
        truth = clip.frames[:, seen].astype(float)
        correlations = [np.corrcoef(each[:, seen].ravel(), truth.ravel())[0, 1] for each in (bent, rigid)]
        # A seam is a step in the error, so this takes the error's differences across the cuts.
        steps = abs(np.diff((bent - clip.frames.astype(float)).mean(0), axis=2))
        inside, at_cut = seen[..., 1:] & seen[..., :-1], from_cut[..., 1:] <= max(SEAM, clip.grid.spacing[0])
        changed = inside & (steps > 0)
        seam = steps[inside & at_cut].mean() / steps[changed & ~at_cut].mean()
        row(f"{name}, cut {seed}", result.reliable, *(f"{each:.3f}" for each in correlations), float(seam))

"""The two sets of pairs for the verdict: one to fit it on, and one of other subjects to test it on."""

from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

import clinic_cases
import hard_cases as hard
import shared_data
from echo_multiview import read_sequence
from echo_multiview.simulation import WINDOWS, SimulatedView, simulate_recording, simulate_study
from echo_multiview.simulation.reposing import reposed_pair, same_view_pair

TROUBLES = ("fast", "fibrillation", "ectopic", "part-beat", "slow", "breathing", "bent", "stitched", "zoomed")
SLAB_MM = 18
WRONG_SPACING = "spacing 10-15% wrong"
# Each source is one heart, or none.
SOURCES = {
    "neuralcmf": ("neuralcmf-apical/even_planes.mha", "neuralcmf-apical/odd_planes.mha"),
    "greedy": ("greedy-tee/img4d.nii.gz",),
    "spine": ("../formats/plus/SpinePhantomFreehandReconstructed.mha",),
    "itksnap": ("itksnap-tee/img4d_11f.nii.gz", "itksnap-tee/ultrasound_img4d.nii.gz"),
}
_OTHER_METHODS = ("pca", "particle-filter", "ssd", "phase")
_CINE = "pydicom-us-cine/examples_ybr_color.dcm"
_CROPPED, _ZOOMED = 0.65, 0.42  # of the sector's sides


@dataclass(frozen=True)
class Case:
    kind: str
    fixed: SimulatedView
    moving: SimulatedView
    is_possible: bool = True  # or else no rigid pose is right
    method: str = "auto"
    landmarks: dict = field(default_factory=dict)  # keywords


@dataclass(frozen=True)
class Draw:
    seeds: range  # of our simulator's hearts
    outside: tuple[str, ...]  # subjects of the independent simulator
    clinic: str  # and its subject with troubled recordings
    sources: tuple[str, ...]
    real_rounds: int
    bright_seeds: range
    cines: tuple[str, ...]  # real cine MR
    landmark_seeds: range = range(0)

    def lots(self):
        """Functions that each yield some of the cases, given a random generator."""
        lots = [partial(_simulated, seed, seed + 1) for seed in self.seeds[::2]]
        lots += [partial(_outside, name, self.clinic) for name in self.outside]
        lots += [partial(_real, name, self.sources) for name in self.sources] * self.real_rounds
        lots += [partial(_clinic, self.clinic, self.outside[0])]
        lots += [partial(_real_cines, self.cines), partial(_outside_bright, self.clinic, self.outside[0])]
        lots += [partial(_bright, seed, seed + 1) for seed in self.bright_seeds[::2]]
        return lots + [partial(_with_landmarks, seed, seed + 1) for seed in self.landmark_seeds[::2]]


FIT = Draw(
    seeds=range(100, 112),
    outside=("subject1", "subject2"),
    clinic="subject6",
    sources=("neuralcmf", "greedy", "spine"),
    real_rounds=2,
    bright_seeds=range(200, 216),
    cines=("SCD0000101", "SCD0000301"),
)
TEST = Draw(
    seeds=range(12000, 12024),
    outside=("subject4",),
    clinic="subject5",
    sources=(*SOURCES,),
    real_rounds=3,
    bright_seeds=range(12200, 12220),
    cines=("SCD0000401", "SCD0000101", "SCD0000301"),
    landmark_seeds=range(12100, 12108),
)


def _simulated(seed, other_seed, random):
    """Two hearts: the first is scanned in every way, and the second is the stranger."""
    scan = {"spacing": 2.5, "haze": random.uniform(0, 0.8)}
    views = dict(zip(WINDOWS, simulate_study([*WINDOWS], seed=seed, **scan), strict=True))
    windows = ["apical", "offaxis1", "narrow", "parasternal"]
    others = simulate_study(windows, seed=other_seed, spacing=3.0, haze=random.uniform(0, 0.5))
    yield from _one_subject(views, others, random)
    for kind in TROUBLES:
        window = random.choice(["offaxis1", "offaxis2", "parasternal"], p=[0.4, 0.4, 0.2])
        recording = simulate_recording(kind, str(window), seed=seed, **scan)
        yield from _troubled(kind, views["apical"], recording, others[0], random)


def _bright(seed, other_seed, random):
    scan = {"spacing": 2.5, "haze": random.uniform(0, 0.6)}
    own, others = (simulate_study(["apical", "offaxis2"], seed=each, **scan) for each in (seed, other_seed))
    mr, contrast = (simulate_recording(kind, seed=seed, **scan) for kind in ("mr", "contrast"))
    yield from _bright_pairs("mr", mr, own, others)
    yield from _bright_pairs("contrast", contrast, own[:1], others[:1])


def _outside_bright(name, other, _random):
    own = [clinic_cases.recording(name, kind) for kind in ("apical", "fast")]
    others = [shared_data.subject(other)[window] for window in ("apical", "offaxis1")]
    for kind in sorted({"mr", "contrast"} & {*clinic_cases.kinds(name)}):
        yield from _bright_pairs(kind, clinic_cases.recording(name, kind), own, others)


def _bright_pairs(kind, bright, own, others):
    """The first echo view of each heart is the fixed one, and any second the moving one."""
    for label, views, is_possible in [("bright blood", own, True), ("another heart", others, False)]:
        yield Case(f"{label}: {kind}", views[0], bright, is_possible)
        yield from (Case(f"{label}: {kind}", bright, view, is_possible) for view in views[1:])


def _real_cines(names, random):
    """Echo-like copies of the first cine, against itself and the others."""
    first, *others = (shared_data.real_clip(f"sunnybrook-cine-mr/{name}_cine.mha") for name in names)
    for _ in range(3):
        cine, copy = clinic_cases.echo_like_copy(first, int(random.integers(2**31)))
        yield Case("real cine MR, an echo-like copy", cine, copy)
        yield from (Case("real, unrelated: mr", replace(cine, clip=other), copy, False) for other in others)


def _with_landmarks(seed, other_seed, random):
    windows = ["apical", "offaxis1", "narrow", "parasternal"]
    apical, *views = simulate_study(windows, seed=seed, spacing=2.5, haze=random.uniform(0, 0.8))
    for moving in views * 2:
        slab = hard.with_slab(apical, moving, SLAB_MM, random)
        yield Case("18 mm slab, four landmarks", *slab, landmarks=hard.clicks(*slab, random))
    (stranger,) = simulate_study(["offaxis2"], seed=other_seed, spacing=3.0)
    for own in (apical, *views):
        pair = own, stranger
        slab = hard.with_slab(*pair, random.uniform(18, 60), random)
        for each in (slab, [*map(hard.one_frame, pair)]):
            yield Case("another heart, four landmarks", *each, False, landmarks=hard.clicks(*each, random))


def _outside(name, other, random):
    wanted = ("apical", "fast", "stitched", "zoomed", "part-beat", "slow", "bent")
    kinds = [kind for kind in wanted if kind in clinic_cases.kinds(other)]
    strangers = [clinic_cases.recording(other, kind) for kind in kinds[:4]]
    yield from _one_subject(shared_data.subject(name), strangers, random)


def _clinic(name, other, random):
    for kind in clinic_cases.kinds(name):
        if kind in TROUBLES:
            apical, recording = (clinic_cases.recording(name, each) for each in ("apical", kind))
            yield from _troubled(kind, apical, recording, shared_data.subject(other)["apical"], random)


def _troubled(kind, apical, recording, stranger, random):
    yield Case(f"troubled: {kind}", apical, recording)
    if kind == "zoomed" or random.random() < 0.25:
        yield Case("another heart: clips", stranger, recording, False)
    if kind == "zoomed":
        yield Case("small volumes", hard.one_frame(apical), hard.one_frame(recording))
        yield Case("another heart: zooms", hard.one_frame(stranger), hard.one_frame(recording), False)


def _one_subject(views, strangers, random):
    pairs = [(views[first], views[second]) for first, second in shared_data.NEAR + shared_data.FAR]
    for fixed, moving in pairs:
        yield Case("clean clips", fixed, moving)
        yield Case("single volumes", hard.one_frame(fixed), hard.one_frame(moving))
    for fixed, moving in _some(pairs, 4, random):
        yield Case("18 mm slab", *hard.with_slab(fixed, moving, SLAB_MM, random))
    for fixed, moving in _some(pairs, 2, random):
        yield Case("planes", *hard.planes(fixed, moving, random))
        yield Case("small volumes", hard.one_frame(fixed), hard.one_frame(hard.cropped(moving, _ZOOMED, random)))
        slab = hard.with_slab(fixed, moving, random.uniform(8, 40), random)
        yield Case("other slabs", *map(hard.one_frame, slab))
        yield from _spoilt(fixed, moving, random)
    fixed, moving = _some(pairs, 1, random)[0]
    yield Case("other methods", fixed, moving, method=str(random.choice(_OTHER_METHODS)))
    yield Case("added noise", fixed, hard.noisy(moving, random.uniform(20, 120), random))
    yield Case("a frozen clip", fixed, hard.frozen(moving, random))
    yield Case("other slabs", *hard.with_slab(fixed, moving, random.uniform(4, 14), random))
    # The ventricle is a tube, along which two views can slide into a false overlap.
    long_axis = fixed.to_heart[2, :3]
    across = hard.with_slab(fixed, moving, random.uniform(6, 16), random, long_axis)
    yield Case("other slabs", *across)
    yield Case("other slabs", *map(hard.one_frame, across))
    yield Case("nothing in common", *hard.with_slab(fixed, moving, -6, random), False)
    yield Case("nothing in common", fixed, hard.clutter_only(moving, random), False)
    for stranger, own in zip(strangers, _some([*views.values()], len(strangers), random), strict=True):
        yield from _unrelated("another heart", own, stranger, random)
        yield Case("another heart: volumes", hard.one_frame(views["apical"]), hard.one_frame(stranger), False)


def _spoilt(fixed, moving, random):
    error = 1 + random.choice([-1, 1]) * random.uniform(0.1, 0.15)
    one_axis = np.where(np.arange(3) == random.integers(3), error, 1)
    spoilt = {"mirrored": hard.mirrored(moving, random)}
    spoilt[WRONG_SPACING] = hard.with_wrong_spacing(moving, one_axis if random.random() < 0.75 else error)
    for kind, view in spoilt.items():
        yield Case(kind, fixed, view, False)
        yield Case(kind, hard.one_frame(fixed), hard.one_frame(view), False)


def _unrelated(label, first, second, random):
    """Of two subjects: as they are, cut down, as single frames and as planes."""
    zoom, crop = (hard.cropped(second, share, random) for share in (_ZOOMED, _CROPPED))
    planes = [hard.as_plane(view, hard.long_axis_plane(view, random), random) for view in (first, second)]
    other_planes = [hard.as_plane(view, hard.long_axis_plane(view, random), random) for view in (first, second)]
    volume = _any_frame(first, random)
    halves = hard.with_slab(volume, _any_frame(second, random), random.uniform(15, 40), random)
    pairs = [
        ("clips", first, (second, crop, zoom)[random.integers(3)]),
        ("volumes", volume, _any_frame(second, random)),
        ("volumes", hard.one_frame(first), hard.one_frame(crop)),
        ("zooms", hard.one_frame(first), hard.one_frame(zoom)),
        ("zooms", _any_frame(zoom, random), hard.cropped(volume, _CROPPED, random)),
        ("planes", *planes),
        ("planes", *map(hard.one_frame, other_planes)),
        ("slabs", *halves),
    ]
    if random.random() < 0.25:
        pairs.append(("clips", first, _any_frame(zoom, random)))
    return [Case(f"{label}: {kind}", fixed, moving, False) for kind, fixed, moving in pairs]


def _real(name, sources, random):
    view = _some(real_views(name), 1, random)[0]
    crop, zoom = (hard.cropped(view, share, random) for share in (_CROPPED, _ZOOMED))
    plane = hard.as_plane(view, hard.long_axis_plane(view, random), random)
    for kind, part in [("whole", view), ("whole", _any_frame(view, random)), ("cropped", crop), ("zoomed", zoom)]:
        yield Case(f"real, re-posed: {kind}", *reposed_pair(part.clip, int(random.integers(2**31))))
    yield Case("real, re-posed: planes", *same_view_pair(plane.clip, int(random.integers(2**31))))
    yield Case("mirrored", *(hard.one_frame(each) for each in (view, hard.mirrored(view, random))), False)
    if name == "neuralcmf":
        even, odd = real_views(name)
        yield Case("real, two sets of planes", even, hard.cropped(odd, random.uniform(_ZOOMED, 1), random))
        yield Case("real, two sets of planes", *(hard.one_frame(each) for each in (even, odd)))
    if name == "itksnap":
        yield Case("real, unrelated: planes", plane, _cine(), False)
    for other in sources:
        if other != name:
            stranger = _some(real_views(other), 1, random)[0]
            yield from _unrelated("real, unrelated", _centred(view), _centred(stranger), random)


@cache
def real_views(source):
    return [SimulatedView(shared_data.real_clip(name), None, np.eye(4)) for name in SOURCES[source]]


@cache
def _cine():
    return SimulatedView(read_sequence(shared_data.DATA / "real" / _CINE, planar=True, spacing=0.6), None, np.eye(4))


def _centred(view):
    """So that two unrelated sectors lie on each other, and can be cut to a slab."""
    to_heart = np.eye(4)
    to_heart[:3, 3] = -view.clip.grid.centre
    return replace(view, to_heart=to_heart)


def _any_frame(view, random):
    return hard.one_frame(view, random.integers(len(view.clip.frames)))


def _some(items, count, random):
    return [items[number] for number in random.choice(len(items), count, replace=False)]

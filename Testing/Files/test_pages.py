"""The review page and the cohort's index in a real browser, and what their pictures may show."""

import base64
import csv
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from browser import LAPTOP, PHONE, chromium, resize
from PIL import Image, ImageDraw, ImageFont
from running import doubt_the_second_moving_view, run, run_batches_in_this_process
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from echo_multiview import Clip, Grid, fuse, read_sequence, write_sequence
from echo_multiview.core.grid import affine
from echo_multiview.core.planes import probe_planes
from echo_multiview.files.record import read_record
from echo_multiview.review import films
from echo_multiview.review.cohort import Listed, index_page
from echo_multiview.review.cutting import Cut, Screen, Shown, scale_bar
from echo_multiview.review.scene import Scene
from shared_data import DATA

NASTY = '<b>&"x'


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def cohort(files, tmp_path_factory):
    """A batch's folder, with a reliable study, a failed one, and one whose last view is doubtful."""
    folder = tmp_path_factory.mktemp("cohort")
    shutil.copy(files / "parasternal.mha", folder / f"{NASTY}.mha")
    fixed, moving = files / "apical.mha", files / "offaxis1.mha"
    with (folder / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["study", "fixed", "moving 1", "moving 2", "fixed mask"],
                ["p10 #1", fixed, moving, "", ""],
                [NASTY, fixed, moving, f"{NASTY}.mha", files / "apical_lv.nrrd"],
                ["p9", fixed, "gone.mha", "", ""],
            ]
        )
    with pytest.MonkeyPatch.context() as patch:
        run_batches_in_this_process(patch)
        doubt_the_second_moving_view(patch)
        assert run("batch", folder / "t.csv", "--fuse -o", folder / "out") == 2
    return folder / "out"


@pytest.fixture
def page(browser, cohort):
    """The page of the study with a doubtful view. No test may leave a message in the console."""
    resize(browser, LAPTOP)
    browser.get_log("performance")
    browser.get((cohort / "_b_&_x/review.html").as_uri())
    yield browser
    assert browser.get_log("browser") == []


def texts(browser, selector):
    return browser.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector)


def step(browser):
    return int(browser.find_element("id", "scrub").get_property("value"))


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def tiles(browser, section):
    """The first plane of its two strips, as drawn."""
    script = "return [...document.querySelectorAll(arguments[0])].map(canvas => canvas.toDataURL())"
    addresses = browser.execute_script(script, f'#{section} canvas[data-plane="0"]')
    pictures = [Image.open(io.BytesIO(base64.b64decode(address.split(",")[1]))) for address in addresses]
    return np.array([np.asarray(picture.convert("RGB"), float) for picture in pictures])


def test_it_plays_by_itself_and_obeys_space_and_the_arrows(page, study):
    first = tiles(page, "view1")
    WebDriverWait(page, 20, 0.02).until(lambda _: not np.array_equal(tiles(page, "view1"), first))
    press(page, Keys.SPACE)
    paused = step(page)
    page.execute_async_script("setTimeout(arguments[0], 200)")
    assert (step(page), page.execute_script("return scrollY")) == (paused, 0)
    count = len(study[0].clip.frames)
    press(page, *[Keys.RIGHT] * 3, Keys.LEFT)
    assert step(page) == (paused + 2) % count
    press(page, Keys.SPACE)
    WebDriverWait(page, 20, 0.02).until(lambda _: step(page) != (paused + 2) % count)


def test_scrubbing_shows_that_frame_of_every_clip(page, cohort, study):
    scrub = page.find_element("id", "scrub")
    ActionChains(page).click_and_hold(scrub).move_by_offset(-scrub.size["width"] // 2 - 9, 0).release().perform()
    assert texts(page, "#frame") == ["Frame 0, end-diastole"]
    full = tiles(page, "fusion")
    systole = int(study[0].contraction.argmax())
    press(page, *[Keys.RIGHT] * systole)  # with the slider in focus, which must not step as well
    assert step(page) == systole
    partner = read_record(cohort / "_b_&_x").results[0].frame_pairing[systole].argmax()
    assert texts(page, "#view0 .partner") == [f"its frame {partner}"] * 2

    def correlation(first, second):
        seen = (first > 10) & (second > 10)
        return np.corrcoef(first[seen], second[seen])[0, 1]

    alone, fused = tiles(page, "fusion")[..., 0]
    assert correlation(alone, fused) > correlation(alone, full[1, ..., 0]) + 0.05
    before, after = tiles(page, "view0")
    np.testing.assert_allclose(after[..., 1], alone, atol=1)  # the fixed view is the green
    assert correlation(after[..., 0], alone) > correlation(before[..., 0], alone) + 0.2


def test_the_doubtful_view_is_first_and_names_stay_text(page):
    assert [heading.split("\n") for heading in texts(page, "h2")] == [
        [NASTY, "Doubtful"],
        ["Fused clip"],
        ["offaxis1", "Reliable"],
    ]
    assert (page.title, texts(page, "h1"), texts(page, "b")) == (NASTY, [NASTY], [])
    assert re.search(r"Uncertainty\n\d\.\d mm", texts(page, "#view0 dl")[0])
    assert "Ejection fraction" in texts(page, "#fusion")[0]
    assert page.execute_script("return document.querySelector('#view0 details img').naturalWidth") > 0


def test_it_asks_for_nothing_but_itself(page):
    events = [json.loads(entry["message"])["message"] for entry in page.get_log("performance")]
    asked = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert [address for address in asked if not address.startswith("data:")] == [page.current_url]


def test_the_short_axis_planes_are_a_click_away(page):
    def labels():
        return [each.text for each in page.find_elements("css selector", "#view1 figcaption") if each.is_displayed()]

    assert labels() == ["Long axis 0°", "Long axis 60°", "Long axis 120°"] * 2
    page.find_element("css selector", "button[value=short]").click()
    assert labels() == ["Short axis, base", "Short axis, middle", "Short axis, apex"] * 2


@pytest.mark.parametrize("name", ["index.html", "_b_&_x/review.html"])
@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_nothing_is_wider_than_the_screen(browser, cohort, name, size):
    resize(browser, size)
    browser.get((cohort / name).as_uri())
    assert browser.execute_script("return document.documentElement.scrollWidth") <= size[0]


def test_the_index_puts_trouble_first_sorts_and_links(page, cohort):
    page.get((cohort / "index.html").as_uri())
    assert texts(page, ".study b") == ["p9", NASTY, "p10 #1"]
    assert texts(page, "tbody .badge") == ["Failed", "Doubtful", "Reliable"]
    assert NASTY in texts(page, ".views li")
    assert str(cohort.parent) not in page.page_source
    WebDriverWait(page, 20).until(
        lambda _: page.execute_script("return [...document.images].every(i => i.naturalWidth)")
    )

    def sorted_by(heading):
        page.find_element("xpath", f"//button[.='{heading}']").click()
        return texts(page, ".study b")

    assert sorted_by("Study") == [NASTY, "p9", "p10 #1"]
    assert sorted_by("Uncertainty") == ["p10 #1", NASTY, "p9"]
    assert sorted_by("Uncertainty") == [NASTY, "p10 #1", "p9"]
    page.find_element("link text", "p10 #1").click()
    assert texts(page, "h1") == ["p10 #1"]


def test_an_index_of_200_studies_is_small_and_fetches_only_the_thumbnails_in_reach(browser, cohort, tmp_path):
    record = read_record(cohort / "p10 #1")
    for number in range(200):
        (tmp_path / str(number)).symlink_to(cohort / "p10 #1")
    (tmp_path / "index.html").write_text(index_page([Listed(f"p{n}", str(n), record) for n in range(200)]), "utf-8")
    assert (tmp_path / "index.html").stat().st_size < 300_000
    resize(browser, LAPTOP)
    browser.get((tmp_path / "index.html").as_uri())
    assert len(texts(browser, "tbody tr")) == 200
    assert browser.execute_script("return [...document.images].filter(i => i.naturalWidth).length") < 100


def test_the_animation_loops_through_every_frame_at_the_hearts_pace(cohort, study):
    clip = study[0].clip
    with Image.open(cohort / "p10 #1/fused.gif") as animation:
        assert (animation.n_frames, animation.info["loop"]) == (len(clip.frames), 0)
        assert animation.info["duration"] == pytest.approx(1000 * clip.frame_times[1], abs=15)


def test_films_of_pure_noise_still_fit_their_share_of_the_page(study, result):
    scene = Scene([study[0].clip, *[study[1].clip] * 5], [result] * 5, [study[0].mask, *[None] * 5], [True] * 5)
    six = films.Films(scene)
    noise = np.random.default_rng(0).integers(0, 256, (len(six.frames), *six.screen.blank.shape), np.uint8)
    assert 12 * len(six.strip(noise)) * 4 / 3 < 14e6


def test_a_scale_bar_is_as_long_as_it_says():
    grid = Grid.from_geometry((40, 60, 80), (1.5, 2.0, 3.0)).moved(affine(shift=(500, -30, 9)))
    frames = np.random.default_rng(0).integers(1, 50, (3, *grid.shape), np.uint8)
    frames[..., 20:60] += 200  # 60 mm across
    screen = Screen(probe_planes(grid, grid.centre)[:1], 300)
    (tile,) = Cut.of(Shown(Clip(frames, grid)), screen)(frames[0])
    share, label = scale_bar(screen.planes[0])
    assert (label, 300 * share) == ("2 cm", pytest.approx((tile[150] > 128).sum() / 3, abs=0.5))


def with_writing(clip, slices):
    """With a name in a corner of those slices, where the sector is not; and where the name is."""
    picture = Image.new("1", clip.grid.shape[:0:-1])
    ImageDraw.Draw(picture).text((1, 0), "DOE", 1, ImageFont.load_default(9))
    written = np.zeros(clip.grid.shape, bool)
    written[slices] = np.asarray(picture)
    assert not clip.frames[:, written].any()
    return replace(clip, frames=np.where(written, np.uint8(255), clip.frames)), written


@pytest.mark.parametrize("frames", [slice(None), slice(1)])
def test_writing_outside_the_sector_is_never_cut(study, frames):
    clip, written = with_writing(Clip(study[0].clip.frames[frames], study[0].clip.grid), slice(20))
    shown = Shown(clip)
    assert not shown.sector[written].any()
    assert shown.sector[study[0].clip.frames.any(0)].mean() > 0.99


@pytest.mark.parametrize(("ink", "frames"), [(25, slice(None)), (255, 0), (255, 1), (255, -1)])
def test_nor_is_writing_that_is_faint_or_only_on_one_frame(study, ink, frames):
    _, written = with_writing(study[0].clip, slice(20))
    voxels = study[0].clip.frames.copy()
    voxels[frames, written] = ink
    assert not Shown(Clip(voxels, study[0].clip.grid)).sector[written].any()


def test_writing_is_left_out_of_a_fusion_in_python(study):
    clip, written = with_writing(study[0].clip, slice(20))
    fused = fuse([clip, study[0].clip], [np.eye(4)], bend=False)
    assert fused.grid.shape == clip.grid.shape
    assert not fused.frames[:, written].any()
    assert fused.notes == (f"The writing outside the sector of '{clip.name}' is left out.",)
    assert clip.frames[:, written].all()
    assert fuse([study[0].clip] * 2, [np.eye(4)], bend=False).notes == ()


def test_writing_reaches_neither_the_fused_clip_nor_a_picture(study, tmp_path, monkeypatch):
    """The fused pictures, the page's films and the animation are the same as without it."""
    monkeypatch.chdir(tmp_path)
    for folder in ("plain", "written"):
        for view in study[::2]:
            clip = with_writing(view.clip, slice(20))[0] if folder == "written" else view.clip
            write_sequence(clip, f"{folder}/{clip.name}.mha")
    run("register plain/apical.mha plain/parasternal.mha --fuse -o plain")
    # The same pose, for clips that the stored result does not know by their voxels.
    stored = json.loads((tmp_path / "plain/result.json").read_text())
    stored["fixed"]["fingerprint"] = stored["views"][0]["fingerprint"] = None
    (tmp_path / "r.json").write_text(json.dumps(stored))
    assert run("fuse r.json written/apical.mha written/parasternal.mha -o written") == 0

    def difference(read, name):
        plain, written = (np.asarray(read(f"{folder}/{name}"), float) for folder in ("plain", "written"))
        return (abs(plain - written) > 100).mean()

    assert difference(lambda path: read_sequence(path).frames, "fused.seq.nrrd") < 2e-4
    for name in ("parasternal.png", "field-of-view.png", "fused.gif"):
        assert difference(lambda path: Image.open(path).convert("L"), name) < 2e-4


@pytest.mark.shared
def test_the_screen_text_of_a_real_cine_is_not_shown():
    clip = read_sequence(DATA / "real/pydicom-us-cine/examples_ybr_color.dcm", spacing=0.8, planar=True)
    for frames in (clip.frames, clip.frames[:1]):
        (sector,) = Shown(Clip(frames, clip.grid)).sector
        margins = [np.s_[:15], np.s_[-14:], np.s_[:, :40], np.s_[:, -25:]]
        assert all(frames[0, 0][margin].max() > 80 for margin in margins)
        assert all((frames[0, 0] * sector)[margin].max() < 80 for margin in margins)  # its corner has two faint ticks
        assert sector[60:170, 150:200].all()

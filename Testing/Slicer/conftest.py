import sys

import pytest
from stand_ins import Application, let_events_run, spin

import echo_multiview
from echo_multiview import Settings
from echo_multiview.core.identity import ViewIdentity
from echo_multiview.simulation import simulate_study
from EchoMultiViewRegistrationLib import RegistrationLogic
from EchoMultiViewRegistrationLib.sample import add_view
from EchoMultiViewRegistrationLib.ui.driver import JobDriver
from EchoMultiViewRegistrationLib.ui.panel import Panel


@pytest.fixture
def app(tmp_path, monkeypatch, capfd):
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda _kind, error, _trace: raised.append(error))  # in a slot or observer
    application = Application(tmp_path / "cache")
    yield application
    spin(lambda: not JobDriver.running)
    let_events_run()
    application.close()
    if raised:
        raise raised[0]


@pytest.fixture
def logic(app):
    return RegistrationLogic(app.scene, JobDriver)


@pytest.fixture
def loaded(app, study):
    """The study's sequences, and those of its masks."""
    return tuple(zip(*(add_view(app.scene, view) for view in study), strict=True))


@pytest.fixture(scope="session")
def small_study():
    """Quick to register, for tests of the scene and not of the engine."""
    return simulate_study(seed=3, spacing=3.0)


@pytest.fixture
def views(app, small_study):
    return [add_view(app.scene, view)[0] for view in small_study]


@pytest.fixture(scope="session")
def known_results():
    return {}


@pytest.fixture
def quick_engine(monkeypatch, known_results):
    """Each pair of clips is really searched once; after that, its result is moved to where the clips lie now."""
    register_views = echo_multiview.register_views

    def register_pair(fixed, moving):
        key = ViewIdentity.of(fixed).fingerprint, ViewIdentity.of(moving).fingerprint
        if key not in known_results:
            (known_results[key],) = register_views([fixed, moving], device="cpu")
        known = known_results[key]
        return known.moved(known.fixed_view.motion_since(fixed), known.moving_view.motion_since(moving))

    def register_quickly(clips, *, start, progress, masks, timings, kinds, landmarks, **settings):
        searches = all(isinstance(each, str) and each == "search" for each in start)
        given = {"masks": masks, "timings": timings, "kinds": kinds, "landmarks": landmarks}
        if not searches or any(map(any, given.values())) or Settings(**settings) != Settings():
            return register_views(clips, start=start, progress=progress, **given, **settings)
        return [register_pair(clips[0], moving) for moving in clips[1:]]

    monkeypatch.setattr(echo_multiview, "register_views", register_quickly)


@pytest.fixture
def panel(logic):
    panel = Panel(logic)
    panel.widget.show()
    yield panel
    panel.cleanup()
    panel.widget.close()

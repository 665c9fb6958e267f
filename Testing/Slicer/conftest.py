import sys

import pytest
from stand_ins import APP, Application, spin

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
    APP.processEvents()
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


@pytest.fixture
def panel(logic):
    panel = Panel(logic)
    panel.widget.show()
    yield panel
    panel.cleanup()
    panel.widget.close()

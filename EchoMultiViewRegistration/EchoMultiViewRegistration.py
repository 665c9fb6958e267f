"""What 3D Slicer loads. The work is done in EchoMultiViewRegistrationLib and echo_multiview."""

from __future__ import annotations

import unittest
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from EchoMultiViewRegistrationLib import RegistrationLogic, dependencies
from EchoMultiViewRegistrationLib.keeper import SceneKeeper
from EchoMultiViewRegistrationLib.self_test import check_method, simulated_pair
from EchoMultiViewRegistrationLib.ui.driver import JobDriver
from EchoMultiViewRegistrationLib.ui.panel import Panel


def icon_path() -> str:
    """Beside this file in a package, and one level up in a clone."""
    paths = [folder / "Resources" / "Icons" / "EchoMultiViewRegistration.png" for folder in Path(__file__).parents[:2]]
    return str(next((path for path in paths if path.exists()), paths[0]))


class EchoMultiViewRegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Echo Multi-View Registration"
        parent.categories = ["Registration"]
        parent.dependencies = ["Plots", "Sequences", "VolumeRendering"]
        parent.contributors = ["The EchoMultiViewRegistration contributors"]
        parent.helpText = (
            "Aligns 3D+t echo views from any probe position, without landmarks, and fuses them. "
            "Choose the fixed and the moving views and press Register. For research, not for diagnosis."
        )
        parent.acknowledgementText = (
            "Includes the PCA subspace metric of Peressutti et al. (2017) "
            "and the particle filter of Uruththirakodeeswaran et al. (2025)."
        )
        parent.icon = qt.QIcon(icon_path())
        # A module that is dropped on the window is loaded after start-up.
        if slicer.util.mainWindow() is not None:
            qt.QTimer.singleShot(0, self.on_startup)
        else:
            slicer.app.connect("startupCompleted()", self.on_startup)

    def on_startup(self) -> None:
        SceneKeeper.of(slicer.mrmlScene)  # a reopened scene must stay true even if the panel is never opened
        try:
            import SampleData
        except ImportError:
            return
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="Echo Multi-View Registration",
            sampleName="SimulatedEchoViews",
            uris=[],
            fileNames=[],
            thumbnailFileName=icon_path(),
            customDownloader=self.load_sample,
        )

    def load_sample(self, _source: Any) -> None:
        slicer.util.selectModule(self.moduleName)
        slicer.util.getModuleWidget(self.moduleName).panel.load_sample()


class EchoMultiViewRegistrationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        self.panel = Panel(RegistrationLogic(slicer.mrmlScene))
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.leave()

    def cleanup(self) -> None:
        self.panel.cleanup()


class EchoMultiViewRegistrationLogic(RegistrationLogic, ScriptedLoadableModuleLogic):
    """For the Python console: ``EchoMultiViewRegistrationLogic().register(fixed, moving, method="pca")``."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        RegistrationLogic.__init__(self, slicer.mrmlScene, JobDriver)


class EchoMultiViewRegistrationTest(ScriptedLoadableModuleTest):
    """Registers the simulated study, with no download, and compares with its true pose."""

    def setUp(self) -> None:
        if not dependencies.has_torch():
            self.skipTest("PyTorch is not installed; press Install PyTorch in the module's panel.")
        slicer.mrmlScene.Clear()

    @classmethod
    def tearDownClass(cls) -> None:
        simulated_pair.cache_clear()

    def runTest(self) -> None:  # noqa: N802
        """Reload and Test calls this, with no test runner to take a skip for one."""
        try:
            for test in (self.test_auto, self.test_pca, self.test_particle_filter):
                self.setUp()
                test()
        except unittest.SkipTest as reason:
            self.delayDisplay(f"Skipped: {reason}")
        finally:
            self.tearDownClass()

    def test_auto(self) -> None:
        self._check("auto")

    def test_pca(self) -> None:
        self._check("pca")

    def test_particle_filter(self) -> None:
        self._check("particle-filter")

    def _check(self, method: str) -> None:
        before, after = check_method(EchoMultiViewRegistrationLogic(), method)
        self.assertGreater(before.tre, 10, "the views should start apart")
        self.assertLess(after.tre, 3, f"{method} ends {after.tre:.1f} mm from the true pose")
        self.assertLess(after.rotation, 3, f"{method} ends {after.rotation:.1f} degrees from the true pose")
        self.delayDisplay(f"{method}: from {before.tre:.0f} mm to {after.tre:.1f} mm")

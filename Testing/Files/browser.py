"""Headless Chromium, for pages that the tests have written."""

import os
import shutil
from contextlib import contextmanager

from selenium import webdriver

LAPTOP, PHONE = (1366, 768), (390, 844)
_QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in [*_QUIET.split(), "--disable-component-update", "--disable-dev-shm-usage"]:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # it will not start as root otherwise
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given a driver, Selenium does not try to download one.
    driver = shutil.which("chromedriver")
    assert driver, "Chromium's driver is missing; ./dev test installs it."
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def resize(browser, size):
    width, height = size
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": size == PHONE}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

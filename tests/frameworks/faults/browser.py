"""Headless Chromium on a local file, with no way out to the network."""

import subprocess
import tempfile

FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars", "--disable-background-networking"]


def open_page(page, screenshot, height=900):
    """Saves a screenshot, and returns the document as the browser has parsed it."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", *FLAGS, "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
        command += [f"--window-size=1240,{height}", f"--screenshot={screenshot}", "--dump-dom", page.as_uri()]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout

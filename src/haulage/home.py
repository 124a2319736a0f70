"""The folder that holds the embedded catalog and run state."""

import os
from pathlib import Path

import platformdirs


def haulage_home() -> Path:
    """`HAULAGE_HOME`, or the platform's user data folder. It may not exist yet."""
    return Path(os.environ.get("HAULAGE_HOME") or platformdirs.user_data_dir("haulage", appauthor=False)).expanduser()

"""DataHub's protocol and the web page, over the embedded catalog."""

import haulage.sources  # noqa: F401 - silences the SDK before any module here imports its client

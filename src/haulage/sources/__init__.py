"""DataHub sources, sinks and recipes. Importing this package stops the SDK from contacting hosts of its own."""

import logging
import os


def _silence_sdk() -> None:
    os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"
    os.environ.setdefault("DATAHUB_CALLER", "haulage")  # or the client inspects the parent process
    # The SDK starts Sentry on import whenever the variable is set, even if it was meant for the host program.
    sentry_dsn = os.environ.pop("SENTRY_DSN", None)
    try:
        from datahub.ingestion.run.pipeline import Pipeline
        from datahub.telemetry.telemetry import suppress_telemetry
    finally:
        if sentry_dsn is not None:
            os.environ["SENTRY_DSN"] = sentry_dsn
    suppress_telemetry()
    logging.getLogger("datahub").addHandler(logging.NullHandler())  # or Python prints its warnings, unredacted
    Pipeline._warn_old_cli_version = lambda self: None  # type: ignore[method-assign]  # it has no switch


_silence_sdk()

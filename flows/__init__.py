"""The Prefect flows, their settings, and the command line."""

import cope.tasks.telemetry  # noqa: F401  (turns telemetry off before any flow imports Prefect)

"""The Prefect flows, their settings, and the command line."""

import cope.tasks  # noqa: F401  (turns telemetry off before any flow imports Prefect)

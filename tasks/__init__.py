"""Cache keys, the artifact store, and one Prefect task per stage."""

import os

# Prefect's client and servers report home unless these are set before it is imported.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")

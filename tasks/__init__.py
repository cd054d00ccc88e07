"""Cache keys, the artifact store, and one Prefect task per stage."""

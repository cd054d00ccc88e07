"""What users read: results, summaries, plots and reports."""

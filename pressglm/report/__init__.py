"""What users read: the summary, its formats and the plots."""

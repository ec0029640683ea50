"""Patients' histories in order of time, read alike from long tables and wide ones."""

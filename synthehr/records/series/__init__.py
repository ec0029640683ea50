"""Histories as series: each test, code or flag of a sequence on its own, whether the table is long or wide."""

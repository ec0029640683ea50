"""The patient first, then their events: a Gaussian copula over summaries of each series, and events that agree."""

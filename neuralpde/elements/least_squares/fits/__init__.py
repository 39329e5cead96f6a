"""Constants that are fitted to measurements, and their standard errors."""

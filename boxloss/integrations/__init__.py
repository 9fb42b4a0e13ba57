"""Adapters for detection frameworks. Each module imports its framework; this one imports none."""

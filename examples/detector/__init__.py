"""A small oriented detector, to compare box losses on a folder in DOTA format."""

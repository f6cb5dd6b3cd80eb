"""Turning the names in a suite into models, defenses, attacks and data."""

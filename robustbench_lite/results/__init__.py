"""Figures derived from per-example records."""

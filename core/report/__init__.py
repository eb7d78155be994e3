"""Figures and tables, rendered to bytes."""

"""Candidate expressions for a target."""

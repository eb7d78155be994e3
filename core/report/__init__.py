"""Scores, figures, the HTML page and exports, rendered to bytes."""

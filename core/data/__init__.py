"""From tables to measurements."""

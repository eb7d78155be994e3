"""Run directories. No other package writes files."""

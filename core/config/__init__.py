"""From a YAML file to a checked model and settings."""

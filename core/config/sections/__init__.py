"""The sections of a config: each key with its type, default and meaning."""

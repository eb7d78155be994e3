"""The stages, what each needs, and what can be reused."""

"""From learned terms to equations."""

"""The likelihood of a population, with each subject's random effects integrated out."""

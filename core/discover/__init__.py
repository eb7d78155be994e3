"""Whole systems of ODEs or PDEs from measured variables: derivatives, weak forms and MOEA/DD."""

"""Runs oneDNN's own test shapes through `ops`, against float64."""

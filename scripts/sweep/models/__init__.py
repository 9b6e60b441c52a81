"""Whole models of families that no kernel or rule was tuned to."""

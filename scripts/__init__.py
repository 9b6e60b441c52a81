"""Build and benchmark tools. None of this is installed."""

"""The `Layers` protocol in other frameworks, all of which put channels first."""

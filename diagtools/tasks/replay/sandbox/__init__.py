"""Run a program apart from the user's files and network, within limits."""

"""The runs of an engine on a simulated machine."""

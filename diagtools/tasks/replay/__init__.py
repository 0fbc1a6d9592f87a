"""Start a launch on a released engine and a simulated machine."""

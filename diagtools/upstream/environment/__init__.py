"""An environment in which a released engine can be imported, without its compiled kernels."""

"""The files of the model that a launch is run with: found, copied, or made up."""

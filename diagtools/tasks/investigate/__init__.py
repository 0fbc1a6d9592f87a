"""Do for one report what a careful maintainer would, the cheapest step first."""

"""The known failures: their reproductions, sweeps and walk-throughs."""

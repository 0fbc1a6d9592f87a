"""The known failures, a folder each."""

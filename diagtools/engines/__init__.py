"""What each upstream release pins and calls its settings."""

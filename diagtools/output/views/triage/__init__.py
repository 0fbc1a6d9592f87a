"""A report's verdict, its conclusion, its details and its reply."""

"""Decide what all that is known of a report comes to. Every view only words this."""

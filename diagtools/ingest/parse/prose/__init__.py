"""What the reporter wrote in their own words."""

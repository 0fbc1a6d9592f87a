"""Leads from the released code: has the crashing function changed since, and do the packages fit?"""

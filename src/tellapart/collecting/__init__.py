"""Addresses on the web become an ordinary folder of photos."""

"""Turns a folder of photos into a classifier that its owner can trust."""

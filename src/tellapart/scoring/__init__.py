"""Answers and true labels become a Score."""

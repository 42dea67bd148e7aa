"""A project's folder, which is the only store: what is in it, and changes that can be undone."""

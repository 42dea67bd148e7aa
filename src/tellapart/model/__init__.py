"""The model file: its format, the runtime that runs it, and its answers."""

"""Time and memory at atlas sizes."""

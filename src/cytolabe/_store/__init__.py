"""What is saved: records, their slots, format versions and migrations."""

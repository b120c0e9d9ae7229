"""Where a plan's passes over cells x sites run."""

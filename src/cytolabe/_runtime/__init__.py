"""The user's process: settings, options, messages, progress, threads, memory and files."""

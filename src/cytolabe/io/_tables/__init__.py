"""What `read_atlas` does beyond pandas: find the table in a file, sort its columns, and pair rows."""

"""Build the data that the benchmarks and the tests read, from the published sources."""

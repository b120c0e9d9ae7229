"""The constants that shape a learned sensor."""

SAMPLE_CELLS = 10_000

"""The posterior from a prior and sensors, and what follows from it."""

"""The cells that a sensor is learned from."""

from ...source import Sample as Sample

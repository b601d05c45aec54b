"""Feature extractors. Each returns its feature maps, finest first."""

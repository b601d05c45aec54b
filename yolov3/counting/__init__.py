"""Follows objects through a video, and counts them across lines and in zones."""

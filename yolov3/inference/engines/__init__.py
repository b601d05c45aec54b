"""The runtimes that a network runs on."""

"""What every other package stands on: errors, messages, files, threads, signals and hardware."""

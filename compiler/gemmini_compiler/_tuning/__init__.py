"""Choosing among schedules by simulating them."""

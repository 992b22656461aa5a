"""Exchange with other tools: exported controllers, plants and systems."""

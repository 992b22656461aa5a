"""The parts of a system: plants, controllers, sensors and signals."""

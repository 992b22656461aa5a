"""The block API, and running a block compiled or interpreted."""

"""A source through the processor, with its column summary and history."""

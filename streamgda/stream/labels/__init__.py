"""Labels that come later than their samples: the clock, the waiting table and the join."""

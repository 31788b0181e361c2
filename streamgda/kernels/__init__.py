"""The arithmetic of every model, compiled by Numba. `state` has the data, `entry` the ways in."""

"""The arithmetic of every model, compiled by Numba. `state` has the data, `sample` the steps."""

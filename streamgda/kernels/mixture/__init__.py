"""The member of `MDA`: a budget of local components, each with a label, a count and a mean."""

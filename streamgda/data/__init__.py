"""What a sample is: the value rule, tables, steps and limits."""

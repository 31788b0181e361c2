"""The estimators, and what lies between them and the kernels."""

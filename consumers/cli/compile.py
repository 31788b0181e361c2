"""`streamgda compile`"""


def compile() -> None:
    """Compile the models now, so that no later command waits for it."""
    from streamgda.models.catalogue import compile_kernels

    compile_kernels()

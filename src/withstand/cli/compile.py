"""`withstand compile`: pay for the first run ahead of time."""

from withstand.cli import console


def compile() -> None:
    """Compile the numeric kernels now, so that no later run has to. Run it when you build an image.

    They are kept with the package, or in NUMBA_CACHE_DIR if that is set, and may be read-only from then on.
    """
    from withstand.workflows.warming import warm_up

    with console.working():
        folders = warm_up(console.progress)
    console.tell([f"The compiled kernels are in {folders}."])

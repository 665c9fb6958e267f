from dataclasses import replace

from echo_multiview import register_views
from echo_multiview.cli import main
from echo_multiview.studies import register, workers


def run(*parts):
    """The command's exit status. Text is split at its spaces; a path stays whole."""
    return main([word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])])


def run_batches_in_this_process(patch):
    """Saves each the seconds that a worker takes to start."""
    patch.setattr(workers, "on_local_cores", lambda _: lambda jobs: ((n, job()) for n, job in jobs.items()))


def doubt_the_second_moving_view(patch):
    """A view that really cannot be placed takes many times longer to register."""

    def doubting(clips, **choices):
        first, *others = register_views(clips, **choices)
        return [first, *(replace(result, reliable=False, uncertainty_mm=10.0) for result in others)]

    patch.setattr(register, "register_views", doubting)

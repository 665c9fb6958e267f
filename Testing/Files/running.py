from echo_multiview.cli import main


def run(*parts):
    """The command's exit status. Text is split at its spaces; a path stays whole."""
    return main([word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])])

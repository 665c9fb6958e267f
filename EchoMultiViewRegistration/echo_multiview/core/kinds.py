"""The kinds of clip that can be aligned."""

ECHO, CONTRAST, MR = KINDS = ("echo", "contrast", "mr")

DESCRIPTIONS = {ECHO: "plain echo", CONTRAST: "contrast echo", MR: "cine MR"}

"""A data frame as the Markdown table that the docs show."""


def markdown(frame):
    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.to_numpy()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)

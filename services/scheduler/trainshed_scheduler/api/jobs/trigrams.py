"""An index for searching by any part of a text. pg_trgm would need a privilege that our role lacks."""


def trigrams_of(*texts: str) -> list[str]:
    """A text has all the trigrams of each of its parts, in any case."""
    folded = ("".join(letter.casefold()[0] for letter in text) for text in texts)
    return sorted({text[start : start + 3] for text in folded for start in range(len(text) - 2)})

"""An index for searching by any part of a text. pg_trgm would need a privilege that our role lacks."""


def trigrams_of(*texts: str) -> list[str]:
    """The trigrams of the texts, ignoring case. A text can contain a word only if it has all of the word's trigrams."""
    folded = ("".join(letter.casefold()[0] for letter in text) for text in texts)
    return sorted({text[start : start + 3] for text in folded for start in range(len(text) - 2)})

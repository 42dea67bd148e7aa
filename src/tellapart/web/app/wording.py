"""The library's sentences name options and commands that the app lacks. This puts them in the app's terms."""

import re

# What the app has in their place. The first that fits is used.
PHRASES = {
    r"^--time": "A time of",
    r"about --time": "about",
    r"try --time": "give it more time",
    r"--time": "time",
    r"--compose": "measuring mixtures",
    r"(lower the share) in --catch": r"\1 that must be found",
    r"photos, or a lower --sure,": "photos",
    r"with `tellapart compose`": "on Try",
    r"with --span": "under Mixture",
    r"--span": "width",
    r"^--label-column names": "You asked for the column",
    r"^--image-column and --label-column are": "A column is",
    r"Give the table as the data, or leave these options out": "Choose the table, or leave Column empty",
    r"with --label-column": "under Column",
    r'add --label-column ("[^"]*")': r"type \1 under Column",
    r"(?:use |add )?(?:train )?--number(?= |\.)(?<!out --number)": "choose “A number”",
    r"leave out --number": "choose “One class”",
    r"without --several": "with “One class”",
    r"(?:use |add )?(?:train )?--several": "choose “Several labels”",
    r"Lower --into": "Ask for fewer",
    r'or describe it in words: "rust=': 'or describe it in words, as in "rust: ',
    r"`tellapart sort`": "“Sort by names”",
    r"Make one with `tellapart train`": "Train one here",
    r"`tellapart train`": "tellapart",
}
_COMMAND_LINE = r"(?:(?<![^\s(])--[a-z]|`)"


def in_app_words(text: str) -> str:
    """Advice that only the command line can follow is left out."""
    for phrase, words in PHRASES.items():
        text = re.sub(rf"(?<!\S){phrase}(?![\w-])", words, text)
    text = re.sub(rf" \([^()]*{_COMMAND_LINE}[^()]*\)", "", text)
    text = re.sub(rf"(?:,? or|;) (?:[^,.;]|\.(?! ))*{_COMMAND_LINE}.*?(?=\.( |$))", "", text)
    first, *rest = re.split(r"(?<=\.) (?=[A-Z`]|--)", text)
    followable = (sentence for sentence in rest if not re.search(_COMMAND_LINE, sentence))
    return " ".join([re.sub(r"(?<!\S)--(?=[a-z])|`", "", first), *followable])

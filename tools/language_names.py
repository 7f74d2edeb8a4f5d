"""Write the table of what languages are called, from the Unicode CLDR data in Babel.

    pip install babel
    python tools/language_names.py > src/seqport/text/language_names.txt

Babel installs 36 MB, which is too much to depend on for a glossary's header.
"""

from collections import defaultdict
from importlib.resources import files

from babel import Locale, localedata
from babel.core import get_cldr_version

VARIANTS = "zh_Hans", "zh_Hant", "sr_Latn", "pt_BR", "pt_PT", "en_US", "en_GB"


def main() -> None:
    """Every language is named in itself and in English. Those of ISO 639-1 name each other."""
    codes = [code for code in localedata.locale_identifiers() if "_" not in code and code != "root"]
    common = [*(code for code in codes if len(code) == 2), *VARIANTS]
    pairs = [(code, speaker) for code in common for speaker in common]
    for code in codes:
        pairs += (code, code), (code, "en"), ("en", code)
    names = defaultdict(set)
    for code, speaker in pairs:
        if name := Locale.parse(speaker).languages.get(code):
            names[code.replace("_", "-")].add(name.casefold())
    print("# Each line has a language's code, and its names in many languages, between tabs.")
    print(f"# tools/language_names.py writes this from version {get_cldr_version()} of the CLDR.")
    print("#")
    notice = files("babel").joinpath("locale-data/LICENSE.unicode").read_text(encoding="utf-8")
    for line in notice.splitlines():
        print(f"# {line}".rstrip())
    for code in sorted(names):
        print(code, *sorted(names[code]), sep="\t")


if __name__ == "__main__":
    main()

"""Seeded random texts, and a scripted model that treats them badly."""

import json
import random
import re

from tests.support.paths import FIXTURES

PRODUCT_STRINGS = [
    json.loads(line)["text"]
    for line in (FIXTURES / "product-strings.jsonl").read_text(encoding="utf-8").splitlines()
]
HARD_TEXTS = [
    "You have %count% new messages.",
    "Try again in :seconds seconds.",
    "Open [X28X] to continue.",
    "I love my #garden in spring.",
    "Buy some :bread: today.",
    "First line\\NSecond line",
    "Use %%p for the port.",
    "See https://example.com/wiki/中国 for details.",
    "%s was moved to row %d by %s.",
    "%s sent %s to %s.",
    "{} was invited by {} to {}.",
    "%s has been replaced with %s by %s.",
    "Children <5 must not take this. Adults >65 may.",
    "I don`t like it. It`s small.",
    "Run this:\n```\nThe server is running.",
    "{n, plural, one {One file} other {Many files}}",
    "You have {n, plural, =0 {no messages} one {# message} other {# messages from {name}}} today.",
    "_Open file",
    "E&xit",
    "Save &As...",
    "&File",
    "Cu_t",
    "AT&T is a company",
    "Q&A session",
    "_Save changes",
    "Select _all",
    "The pass\u200bword is in\u200bcorrect.",
    "The pass\xadword is in\xadcorrect.",
    "Hello \u2068{name}\u2069, welcome.",
    "YOUR PAYMENT WAS DECLINED",
    "DO NOT OPEN {file} BEFORE I SAY SO.",
    "**Warning:** do *not* open the [back cover](#cover).",
    "Subject: Your order from last week has been shipped\nThank you for shopping with us.",
    "00:00:01,000 --> 00:00:04,000\nand then we went home.",
    "Take 2 tbsp. of salt.",
    "Bought it for approx. 20 dollars.",
    "I have <b>seen</b> it.",
    "%1$sLearn more%2$s about shipping.",
    "Wait %dms or {n}px for v%s.",
    "Go to Settings→Privacy now.",
    "| Name | The red house |",
    "[![Build status](a.svg)](https://x.com/a) Read **the [full guide](g.md)** first.",
    "<name> joined the chat.",
    "Press <Enter> to continue.",
    "It measures 25 m² at https://example.com/?lang=en for %(user)s.",
]
UNNUMBERED = ["%s", "%d", "%.2f", "%5s", "%@", "{}", "{:>8}"]
SPANS = [
    *UNNUMBERED,
    *("{name}", "{{count}}", "${HOME}", "%1$d", "%(user)s", "%total%", ":seconds", "[X28X]"),
    *("https://example.com/a_(b)?lang=en&x=1", "www.example.com/中国", "tom@example.org"),
    *("👩‍👩‍👧", "🇩🇪", ":bread:", "#garden", "@best_shop", "`rm -rf ~/build`", "max_new_tokens"),
    *("/usr/local/bin", r"C:\Users\tom", "src/main.py", r"D:\Program Files\My App\a.ini"),
    *("<%= name %>", "[[product]]", "{% if a > 1 %}", "$t(common.ok)", "&nbsp;", "--force"),
]
UNSPELLABLE = ["µg", "½", "≤", "10⁶", "Ødegård", "Łódź"]
_WORDS = [
    "the a of and to I you It We Please Tom tea house order station is was sent opens like today",
    "Straße größer Übung École déjà naïve İstanbul ısı ǅ tiếng ﬁne café\u0301",
    "дом Москва и это ПРИВЕТ οδός ΟΔΟΣ Αθήνα Երևան",
    "我 喜欢 茶 车站 在哪里 これは カタカナ 𠮷野家 안녕하세요 สวัสดี ไทย",
    "مرحبا كيف می\u200cخواهم שלום नमस्ते क्\u200dष ሰላም",
    "Dr. Mr. e.g. U.S. approx. No. tbsp. J. p.m. z. B. 3. 147 X1 x2 2022 1,472 3.50 12:30",
]
_STOPS = [*".....,,,!?:;", "...", "!!!", '."', ".)", ".[1]", "。", "！", "，", "।", "؟", "…"]
_SPACES = [
    *[" "] * 24,
    "",
    "",
    "\n",
    "\n",
    "\r\n",
    "\n\n",
    "\t",
    "  ",
    "\u00a0",
    "\u3000",
    "\u2028",
]
_ODDITIES = [
    *"“”‘’«»–—−`´*_&<>{}[]()|\\/%$#@~^™²¥×→•\u200b\u00ad\u2068\u2069\u200d\ufeff\ufffc\ufffd\x01\x05\x08𝐀",
    *(
        "\n- ",
        "\n1. ",
        "\n# ",
        "\\n",
        "```",
        "\n```\nls\n```\n",
        "<br>",
        "<img src='a'>",
        "<name>",
        "&#39;s",
        "    ",
        " .x",
        " -a",
    ),
]


def random_text(rng):
    """Prose in one or two scripts, with spans, odd characters and layout."""
    scripts = [_WORDS[0], *rng.choices(_WORDS, k=rng.randrange(3))]
    words, text = " ".join(scripts).split(), ""
    density = rng.choice([0.03, 0.2, 0.5])
    for _ in range(rng.choice([1, 2, 3, 6, 12, 25, 60])):
        if rng.random() < density:
            text += rng.choice(rng.choice([SPANS, SPANS, UNSPELLABLE, _ODDITIES]))
        else:
            word = rng.choice(words)
            at = rng.randrange(len(word))
            text += word[:at] + rng.choice("&_\u00ad") + word[at:] if rng.random() < 0.04 else word
        text += rng.choice(_STOPS) if rng.random() < 0.2 else ""
        text += rng.choice(_SPACES)
    return text.upper() if rng.random() < 0.08 else text.rstrip(" ")


def unruly(rng, inventions=()):
    """A model that keeps, drops, repeats and reorders words, and may add one of `inventions`."""

    def model(source):
        words = [
            word for word in source.split() for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 1, 2]))
        ]
        words += rng.choices(inventions, k=rng.randrange(2)) if inventions else []
        rng.shuffle(words)
        return rng.choice([" ", " ", ""]).join(words)

    return model


def moody(source):
    """A model whose output depends only on its source, and is often a faithful copy."""
    rng = random.Random(source)
    if rng.random() < 0.35:
        return unruly(rng, ["%s", "{name}", "X1", "Ö"])(source)
    return source if rng.random() < 0.2 else re.sub("[aeiou]", "ä", source).replace("t", "ß")

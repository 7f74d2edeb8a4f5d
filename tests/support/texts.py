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
UNPUNCTUATED = (
    "yesterday I went to the market and bought some fresh vegetables for dinner my sister called "
    "me while I was there she wanted to know if I could pick up her children from school I told "
    "her that I would be happy to help the traffic was terrible on the way so I arrived a little "
    "late the children did not mind because they were playing in the yard we stopped for ice "
    "cream on the way home and talked about their day their teacher had given them a lot of "
    "homework after dinner we all worked on it together it took us almost the whole evening my "
    "sister came back around nine and thanked me many times she promised to cook for me next "
    "weekend I was very tired and went straight to bed the next morning I overslept and missed my"
    " train to work"
)
DOUBTFUL_TEXTS = [
    "Coach Sam Miller has announced that Jones will play in Friday's preseason opener "
    "against the Portland Bears in San Jose.",
    "Would buy again.",
    "Our office has registered 1,472 new daily cases, the health ministry said.",
    "Free shipping on orders over $50.",
    "The ticket costs £45.",
    "The village is 12 miles away.",
    "The wall is 6 feet high.",
    "Download Complete",
    "No he recibido mi pedido.",
    "The shop opens at 3 p.m.",
    "I am 100 percent sure.",
    "No, no, no, no.",
    "Sam Miller",
    "New York",
    "STAY AWAY!!!",
    "Bought it for approx. 20 dollars.",
    "It costs $1.5 million.",
    "He has 2 cats and 3.5 kg of food.",
    "It was on 1/2/2020 at 10:30.",
    "It is 75 degrees Fahrenheit.",
    "Call 555-0123 now.",
    "It weighs 20 pounds.",
    "The 21st century began in 2001.",
    UNPUNCTUATED,
]
# A source, an output, and whether that has changed a number.
NUMBER_PAIRS = [
    ("It has 1,472 cases.", "Es hat 1.472 Fälle.", False),
    ("It has 1,472 cases.", "Il y a 1 472 cas.", False),
    ("It has 1,472 cases.", "Es hat 1.772 Fälle.", True),
    ("Il y a 1 472 cas.", "It has 1,472 cases.", False),
    ("Take 1.5 mg.", "Nimm 1,5 mg.", False),
    ("Take 1.5 mg.", "Nimm 15 mg.", True),
    ("Take 15 mg.", "Nimm 1,5 mg.", True),
    ("Take 15 mg.", "Nimm 15 g.", True),
    ("Take 15 mg.", "Nimm es ein.", True),
    ("It is 2022.", "إنه ٢٠٢٢.", False),
    ("It is 2022.", "यह २०२३ है।", True),
    ("Come at 3 p.m.", "Komm um 15.00 Uhr.", False),
    ("Come at 3:30 pm.", "Komm um 15:30 Uhr.", False),
    ("Komm um 18:00 Uhr.", "Come at 6 p.m.", False),
    ("Come at 3 p.m.", "Komm um 16.00 Uhr.", True),
    ("Buy 3 cups.", "Kauf 15 Tassen.", True),
    ("Buy 3 cups.", "Kauf drei Tassen.", False),
    ("Buy 3 cups.", "Kauf vier Tassen.", True),
    ("Buy 35 cups.", "买三十五个杯子。", False),
    ("I am 100 percent sure.", "Ich bin hundertprozentig sicher.", False),
    ("In the 17th century.", "Au XVIIe siècle.", False),
    ("We are open 24/7.", "Wir haben rund um die Uhr geöffnet.", False),
    ("On 01/02/2020.", "Am 2.1.2020.", False),
    ("5月3日见。", "See you on May 3.", False),
    ("It has 1.5 million users.", "有150万用户。", False),
    ("It has 50,000 users.", "有5万用户。", False),
    ("It has 1.5 million users.", "Es hat 2,5 Millionen Nutzer.", True),
    ("It costs $50.", "Es kostet 50 Dollar.", False),
    ("It costs $50.", "它要50美元。", False),
    ("It costs $50.", "Es kostet 50 Euro.", True),
    ("It costs $50.", "Es kostet 50.", True),
    ("It costs £45.", "Es kostet € 45.", True),
    ("It costs 50 dollars.", "Maksaa 50 taalaa.", False),
    ("It is 12 miles away.", "Es ist 12 Meilen entfernt.", False),
    ("It is 12 miles away.", "Es ist 12 km entfernt.", True),
    ("It is 6 feet high.", "Es ist 6 Meter hoch.", True),
    ("It is 75°F now.", "Es ist jetzt 75 °C.", True),
    ("Go 5 miles (8 km).", "Geh 5 Meilen (8 Kilometer).", False),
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
    "$50 £45 12 miles feet € 1.5 million ٣ ５万 3 15:00 1 472 kg",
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


def moody(source, beams):
    """A model whose output depends only on its search, and is often a faithful copy."""
    rng = random.Random(source * beams)
    if rng.random() < 0.35:
        return unruly(rng, ["%s", "{name}", "X1", "Ö", "5 km", "so so so " * 4])(source)
    return source if rng.random() < 0.2 else re.sub("[aeiou]", "ä", source).replace("t", "ß")

import pytest

from seqport import SearchOptions
from seqport.bundle.manifest import Usual
from seqport.text.checks import Checker, Output
from seqport.text.numbers import changed_numbers
from tests.support.texts import NUMBER_PAIRS

COMMON = {"download", "complete", "new", "york"}
CHECKER = Checker(Usual(-0.3, 1.15), ("en", "de"), COMMON.__contains__)
SOURCE = "The train to the airport leaves from the second platform every hour."
TARGET = "Der Zug zum Flughafen fährt jede Stunde vom zweiten Bahnsteig ab."


@pytest.mark.parametrize(("source", "output", "is_changed"), NUMBER_PAIRS)
def test_numbers_are_compared_by_value(source, output, is_changed):
    assert bool(changed_numbers(source, output)) == is_changed


def test_only_the_changed_number_is_named():
    assert changed_numbers("Pay $50 for 12 cups.", "Zahle 50 Euro für 12 Tassen.") == ["50"]


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        (SOURCE, Output(TARGET, -0.4, 15), []),
        (SOURCE, Output(TARGET, -1.7, 15), ["low_score"]),
        ("Dashed", Output("Gestrichelt", -1.1, 3), []),
        (SOURCE, Output("Der Zug fährt ab, " + "es war es, " * 5), ["repetition"]),
        ("No, no, no, no, no, no, no.", Output("Nein, nein, nein, nein, nein, nein, nein."), []),
        (SOURCE, Output("Der Zug fährt."), ["length_mismatch"]),
        (SOURCE, Output("Der Zug fährt", is_cut=True), []),
        ("Stay away!", Output(TARGET), ["length_mismatch"]),
        (f"{SOURCE} Be quick.", Output(TARGET), ["length_mismatch"]),
        ("Aspen, United States", Output("Aspen, USA"), []),
        (SOURCE, Output(SOURCE.upper()), ["not_translated"]),
        ("No he recibido mi pedido.", Output("Nein, er recibido mi pedido."), ["not_translated"]),
        ("Download Complete", Output("Download Complete", -0.5, 3), ["not_translated"]),
        ("New York", Output("New York", -0.02, 3), []),
        ("Sam Miller", Output("Sam Miller", -0.5, 3), []),
        ("Tom Miller and Ann Smith", Output("Tom Miller und Ann Smith"), []),
    ],
)
def test_what_is_flagged(source, output, expected):
    assert CHECKER.check(source, output).warnings == expected


def test_an_unmeasured_model_gets_wide_limits():
    assert (
        Checker().check(SOURCE, Output("去机场的火车每小时从二号站台出发。", -1.2, 15)).warnings
        == []
    )
    assert Checker().check(SOURCE, Output("好。", -3.0, 15)).warnings == [
        "low_score",
        "length_mismatch",
    ]


@pytest.mark.parametrize("penalty", [0.0, 0.6, 1.0, 2.0])
def test_the_length_penalty_is_undone(penalty):
    options = SearchOptions(length_penalty=penalty)
    assert Output.of_search("", [7] * 9, -5.0 / 10**penalty, False, options).score == pytest.approx(
        -0.5
    )

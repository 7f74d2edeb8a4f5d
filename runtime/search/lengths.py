"""The lengths of a batch's hypotheses."""

from seqport.arrays import Ints


class Lengths:
    """How many ids each row has, with its start id.

    Most steps need only `least` and `most`, to see that a rule applies to no row or to all.
    """

    def __init__(self, by_row: Ints) -> None:
        listed: list[int] = by_row.tolist()
        self.least, self.most = min(listed), max(listed)
        self._shortfalls = self.most - by_row

    @property
    def by_row(self) -> Ints:
        return self.most - self._shortfalls

    def add_one(self) -> None:
        self.least += 1
        self.most += 1

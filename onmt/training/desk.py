"""Where the chief of an asynchronous training hands out updates, and takes their outcomes."""

import threading
from collections.abc import Callable, Container

from onmt.training.terms import Terms, Ticket
from onmt.training.update import Outcome


class Desk:
    """Each ticket is worked by one member. That of a lost member goes to the next who asks.

    Its methods that take a member are called from other processes.
    """

    def __init__(self, terms: Terms, step: int, members: Callable[[], Container[str]]) -> None:
        self._terms, self._members, self._lock = terms, members, threading.Lock()
        self._waiting: dict[int, Ticket] = {}
        self._held: dict[str, Ticket] = {}
        self._outcomes: list[Outcome] = []
        self._issued = step
        self.limit = step  # No later ticket is handed out.
        self.evaluator: str | None = None  # The member that has offered to evaluate.
        self.hands_over_evaluation = self.is_told_to_stop = False

    def post(self, ticket: Ticket) -> None:
        with self._lock:
            self._waiting[ticket.step] = ticket

    def hold(self, earliest: int) -> None:
        """Lowers the limit as far as the tickets that are out allow."""
        with self._lock:
            self.limit = min(self.limit, max(self._issued, earliest))

    def outcomes(self) -> list[Outcome]:
        with self._lock:
            outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def terms(self, member: str) -> Terms:
        return self._terms

    def take(self, member: str) -> Ticket | None:
        members = self._members()
        with self._lock:
            for lost in [x for x in self._held if x not in members]:
                ticket = self._held.pop(lost)
                self._waiting[ticket.step] = ticket
            step = min(self._waiting, default=None)
            if step is None or step > self.limit or member not in members:
                return None
            self._issued = max(self._issued, step)
            self._held[member] = self._waiting.pop(step)
            return self._held[member]

    def hand_in(self, member: str, outcome: Outcome) -> None:
        with self._lock:
            if self._held.pop(member, None):
                self._outcomes.append(outcome)

    def offer_evaluation(self, member: str) -> bool:
        """Whether the chief has stopped evaluating."""
        if self.evaluator != member:
            self.evaluator, self.hands_over_evaluation = member, False
        return self.hands_over_evaluation

    def stop(self, member: str) -> None:
        self.is_told_to_stop = True

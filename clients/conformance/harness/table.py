"""The table whose ids a filter holds. Its ids are numbers, and a mark is the last id of a page."""

import threading

from harness.adapter import Question
from servers import wait_until

PAGE_SIZE = 5000


class Table:
    def __init__(self, last_id: int) -> None:
        self.committed = set(range(1, last_id + 1))
        self.questions: list[Question] = []
        self._open: set[int] = set()
        self._waits: dict[Question, set[int]] = {}
        self._lock = threading.RLock()

    @property
    def scans(self) -> list[str | None]:
        """The mark of each page that was asked for."""
        return [question.message.get("after") for question in self.questions if question.kind == "ids"]

    def begin_insert(self, number: int) -> None:
        with self._lock:
            self._open.add(number)

    def commit(self, number: int) -> None:
        with self._lock:
            self.committed.add(number)
            self._open.discard(number)
            for awaited in self._waits.values():
                awaited.discard(number)
            self._end_waits()

    def wait_until_awaited(self, number: int) -> None:
        __tracebackhide__ = True
        wait_until(
            lambda: any(number in awaited for awaited in list(self._waits.values())),
            f"a builder to wait for the insert of {number}",
        )

    def listen(self, question: Question) -> None:
        with self._lock:
            self.questions.append(question)
            if question.kind == "open_inserts":
                self._waits[question] = set(self._open)
                self._end_waits()
            else:
                after = int(question.message.get("after") or 0)
                ids = [str(number) for number in sorted(self.committed) if number > after][:PAGE_SIZE]
                question.answer(ids=ids, mark=ids[-1] if ids else question.message.get("after"))

    def _end_waits(self) -> None:
        for question in [question for question, awaited in self._waits.items() if not awaited]:
            del self._waits[question]
            question.answer()

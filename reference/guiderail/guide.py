"""A compiled constraint, and the matchers that follow outputs through it."""

from __future__ import annotations

import operator
import threading
from typing import Any

import numpy as np

from .constraint import Constraint
from .engine import layout as at
from .engine import machine
from .engine.jit import Array, Kernel, kernels
from .limits import MAX_STEPS, ConstraintError
from .vocabulary import Vocabulary


def _too_much_work() -> ConstraintError:
    return ConstraintError(f"the constraint is too ambiguous: a mask or a token here takes over {MAX_STEPS:,} steps")


class _Cache:
    """One generation of a guide's states and masks. The array is replaced as it grows; addresses stay valid."""

    def __init__(self, code: Array, mask_words: int) -> None:
        self.size = machine.FIRST_SIZE
        self.carried = 0
        """The words that outputs have brought along from older caches."""
        self._mask_words = mask_words
        self.array = machine.new_machine(code, self.size, mask_words)
        while (start := kernels().start(self.array, MAX_STEPS)) == at.MACHINE_FULL:
            self.grow()
        if start == at.OUT_OF_STEPS:
            raise _too_much_work()
        self.start = start

    def grow(self) -> None:
        if self.size >= machine.LAST_SIZE:
            raise ConstraintError("the constraint is too ambiguous: following this output takes over 94 MB")
        self.array = machine.enlarged(self.array, self.size * machine.GROWTH, self._mask_words)
        self.size *= machine.GROWTH

    def take_over(self, old: Array, log: Array) -> None:
        """Copy from an older array the states that a matcher's log names, and make the log name the copies."""
        moved, before = np.zeros(old[at.HEAP_TOP], np.int32), self.array[at.HEAP_TOP]
        while kernels().carry(self.array, old, moved, log) == at.MACHINE_FULL:
            self.grow()
        self.carried += int(self.array[at.HEAP_TOP] - before)

    def is_worth_leaving(self) -> bool:
        """Tell whether to leave this cache when it is full. If much of it would come along, it grows while it can."""
        return self.size >= machine.LAST_SIZE or (self.size >= machine.CACHE_SIZE and self.carried < self.size // 4)


class Guide:
    """A constraint compiled for a vocabulary. Its matchers share its cache, and may run on different threads."""

    def __init__(self, constraint: Constraint, vocabulary: Vocabulary, *, limited: bool = True) -> None:
        self.constraint = constraint
        self.vocabulary = vocabulary
        program = constraint.program(limited=limited, vocabulary=vocabulary)
        self._tokens, pieces = vocabulary.table.with_slices(program.slices)
        self._code = program.code
        for note, index in program.notes:
            self._code[note + at.RUN_SLICE] = pieces[index]
        self._cache = _Cache(self._code, vocabulary.mask_words)
        self._lock = threading.Lock()
        """Held through each call that is not brief, with all that it takes to make room."""

    def matcher(self) -> Matcher:
        """Return a matcher at the start of an output."""
        return Matcher(self)

    @property
    def nbytes(self) -> int:
        """The memory that the guide holds now."""
        return int(len(self.constraint.source) + self._code.nbytes + self._cache.array.nbytes)

    @property
    def slice_set(self) -> int:
        """A name for the set of token slices that the guide keeps alive, and may share with others."""
        return id(self._tokens)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_guide, (self.constraint, self.vocabulary)


def _restore_guide(constraint: Constraint, vocabulary: Vocabulary) -> Guide:
    return Guide(constraint, vocabulary, limited=False)


class Matcher:
    """The position of one output. Use each matcher from one thread at a time."""

    __slots__ = ("_advance", "_cache", "_fill", "_history", "_log", "_tokens", "guide")

    def __init__(self, guide: Guide) -> None:
        self.guide = guide
        self._tokens = guide._tokens
        self._advance, self._fill = kernels().advance_briefly, kernels().fill_briefly
        self._history: list[int] = []
        self._cache, self._log = guide._cache, np.empty(1 << 14, np.int32)
        log = self._log
        log[: at.LOG_HEADER] = 0
        log[at.STATE], log[at.LOG_TOP], log[at.ALLOWANCE] = self._cache.start, at.LOG_HEADER, MAX_STEPS
        log[at.LOG_END] = len(log)

    def fill_mask(self, mask: Array) -> None:
        """Set bit `t % 32` of `mask[t // 32]` for each allowed token `t`, and clear every other bit."""
        try:
            result = self._fill(self._cache.array, self._tokens, self._log, mask)
            if result < 0:
                result = self._retry(kernels().fill, mask, result)
        except TypeError:
            raise TypeError("the mask must be a writable, contiguous, one-dimensional NumPy array of int32") from None
        except ConstraintError:
            mask[:] = 0  # half a mask may allow too much
            raise
        if result == 0:
            raise ValueError(f"the mask has {len(mask)} words; the vocabulary needs {self.guide.vocabulary.mask_words}")

    def advance(self, token_id: int) -> bool:
        """Append a token. If it is not allowed, return False and change nothing."""
        token_id = operator.index(token_id)
        if token_id >> 31:
            return False
        result = self._advance(self._cache.array, self._tokens, self._log, token_id)
        if result < 0:
            result = self._retry(kernels().advance, token_id, result)
        if result:
            self._history.append(token_id)
        return result == 1

    @property
    def is_accepting(self) -> bool:
        """Whether the text so far is complete."""
        return bool(self._cache.array[self._log[at.STATE] + at.ENDING] == at.COMPLETE)

    @property
    def steps(self) -> int:
        """The work that the last `fill_mask` or `advance` took, in the steps that the limit counts."""
        return int(self._log[at.LAST_STEPS])

    @property
    def is_stopped(self) -> bool:
        """Whether the last token was a stop token. Only stop tokens may follow one."""
        return bool(self._history) and self._history[-1] in self.guide.vocabulary.stop_tokens

    def __len__(self) -> int:
        """Return the number of tokens so far."""
        return len(self._history)

    def __bool__(self) -> bool:
        return True

    def rollback(self, n: int) -> None:
        """Take back the last `n` tokens."""
        n = operator.index(n)
        if not 0 <= n <= len(self._history):
            raise ValueError(f"cannot roll back {n} of {len(self._history)} tokens")
        kernels().roll_back(self._log, n)
        del self._history[len(self._history) - n :]

    def copy(self) -> Matcher:
        """Return a matcher at the same position that moves independently."""
        twin = Matcher(self.guide)
        twin._cache, twin._log, twin._history = self._cache, self._log.copy(), self._history.copy()
        return twin

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_matcher, (self.guide, self._history)

    def _retry(self, kernel: Kernel, argument: Any, result: int) -> int:
        """Do under the guide's lock, and without the GIL, what a brief call could not."""
        with self.guide._lock:
            self._cache.array[at.BUSY] = 1
            try:
                if result != at.NEEDS_LOCK:  # another thread may have made room since
                    result = kernel(self._cache.array, self._tokens, self._log, argument)
                return self._make_room(kernel, argument, result)
            finally:
                self._cache.array[at.BUSY] = self._log[at.SPENT] = 0

    def _make_room(self, kernel: Kernel, argument: Any, result: int) -> int:
        """Make the room that a kernel asks for, and run it again until it has enough."""
        may_move = True
        while result < 0:
            if result == at.OUT_OF_STEPS:
                raise _too_much_work()
            if result == at.NEEDS_LOCK:
                result = self._build(kernel, argument)
                continue
            if result == at.LOG_FULL:
                self._log = np.concatenate([self._log, np.empty_like(self._log)])
                self._log[at.LOG_END] = len(self._log)
            elif may_move and self._cache.is_worth_leaving():
                may_move = not self._move()
            else:
                self._cache.grow()
            result = kernel(self._cache.array, self._tokens, self._log, argument)
        return result

    def _build(self, kernel: Kernel, argument: Any) -> int:
        """Run a kernel again, and let it build the parts of slices that it needs."""
        m = self._cache.array
        with self.guide.vocabulary.table.lock:
            m[at.LOCKED] = 1
            try:
                return kernel(m, self._tokens, self._log, argument)
            finally:
                m[at.LOCKED] = 0

    def _move(self) -> bool:
        """Go on in the guide's newest cache, or in a fresh one if that is large too. Return whether it is fresh."""
        guide = self.guide
        fresh = guide._cache.size >= machine.CACHE_SIZE
        if fresh:
            guide._cache = _Cache(guide._code, guide.vocabulary.mask_words)
        guide._cache.array[at.BUSY] = 1
        guide._cache.take_over(self._cache.array, self._log)
        self._cache.array[at.BUSY], self._cache = 0, guide._cache
        return fresh


def _restore_matcher(guide: Guide, history: list[int]) -> Matcher:
    matcher = guide.matcher()
    for token_id in history:
        matcher.advance(token_id)
    return matcher

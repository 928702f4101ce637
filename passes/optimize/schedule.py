"""A schedule: passes in order, each with the clean-up that it needs if it changes something.

An edit names a step. `"vyre-dce"` means each of its places, and `"vyre-dce#3"` the third. The
passes of an edit run each time the step does, and at least once: one place of each edit is
*pinned*, and they run there even if the step is off for the device, or is skipped as needless.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Literal, NamedTuple, TypeAlias, cast

from xdsl.passes import ModulePass

from vyre.dialects.kernel import FuncOp
from vyre.passes.base import KernelPass, RewritePass

Functions: TypeAlias = Sequence[FuncOp]
Position: TypeAlias = Literal["before", "after", "instead"]


def name_of(step: ModulePass) -> str:
    return getattr(step, "name", type(step).__name__)


class Edit(NamedTuple):
    """Passes to run before, after or instead of the named step."""

    position: Position
    name: str
    passes: tuple[ModulePass, ...]


class Step(NamedTuple):
    """One place of a pass in a schedule."""

    action: ModulePass
    is_on: bool = True
    is_inserted: bool = False
    """Whether an edit put it here. It is then any xDSL pass, and runs on the whole module."""
    is_pinned: bool = False


class Stage(NamedTuple):
    steps: tuple[Step, ...]
    then: tuple[Stage, ...] = ()
    """The clean-up, for the functions that a step changed."""
    applies: Callable[[FuncOp], bool] | None = None
    """Picks the functions that the steps are worth running on; by default, all."""


def run_step(step: KernelPass, functions: Functions) -> Functions:
    """Run a pass on some functions, and give those in which it reports a change."""
    if isinstance(step, RewritePass):
        return [function for function in functions if step.rewrite(function)]
    for function in functions:
        step.run(function)
    return []


def _places(stages: Sequence[Stage], may_skip: bool = False) -> Iterator[tuple[Step, bool]]:
    """Each step, and whether it may be skipped as needless."""
    for steps, then, applies in stages:
        yield from ((step, may_skip or applies is not None) for step in steps)
        yield from _places(then, True)


class Schedule(NamedTuple):
    stages: tuple[Stage, ...]
    last_clean_up: tuple[Stage, ...]
    """What runs at the end if an inserted pass changed anything."""

    def _places(self) -> list[tuple[Step, bool]]:
        return [*_places(self.stages), *_places(self.last_clean_up, True)]

    def passes(self) -> list[ModulePass]:
        """The passes that may run, in order."""
        return [step.action for step, _ in _places(self.stages) if step.is_on or step.is_pinned]

    def labels(self) -> list[str]:
        """A name for each place, with a number if its pass has several."""
        names = [name_of(step.action) for step, _ in self._places()]
        numbers = {name: count(1) for name, times in Counter(names).items() if times > 1}
        return [f"{name}#{next(numbers[name])}" if name in numbers else name for name in names]

    def find(self, name: str) -> list[int]:
        """The indices of the places that a name means."""
        return [
            at for at, label in enumerate(self.labels()) if name in (label, label.split("#")[0])
        ]

    def edited(self, edit: Edit) -> Schedule:
        chosen, places, indices = self.find(edit.name), self._places(), count()
        pinned = min(chosen, key=lambda at: places[at][1], default=None)

        def spliced(step: Step, at: int) -> list[Step]:
            if at not in chosen:
                return [step]
            new = [Step(p, step.is_on, True, step.is_pinned or at == pinned) for p in edit.passes]
            return {"before": [*new, step], "after": [step, *new], "instead": new}[edit.position]

        def rebuilt(stage: Stage) -> Stage:
            steps = tuple(new for step in stage.steps for new in spliced(step, next(indices)))
            return Stage(steps, tuple(map(rebuilt, stage.then)), stage.applies)

        return Schedule(tuple(map(rebuilt, self.stages)), tuple(map(rebuilt, self.last_clean_up)))

    def run(
        self,
        every_function: Callable[[], Functions],
        run_own: Callable[[KernelPass, Functions], Functions],
        run_inserted: Callable[[ModulePass], bool],
    ) -> None:
        """Run the steps: as `run_step` does, or on the module, saying whether that changed it."""
        has_changed = False

        def run_stages(stages: Sequence[Stage], given: Functions) -> None:
            nonlocal has_changed
            for steps, then, applies in stages:
                # An inserted pass may have replaced a function.
                if has_changed and not all(function.parent for function in given):
                    given = every_function()
                functions: Functions = list(filter(applies, given))
                changed: list[FuncOp] = []
                for action, is_on, is_inserted, is_pinned in steps:
                    if not (is_pinned or (is_on and functions)):
                        continue
                    if not is_inserted:
                        changed += run_own(cast("KernelPass", action), functions)
                    elif run_inserted(action):
                        functions, has_changed = every_function(), True
                        changed = list(functions)
                run_stages(then, list(dict.fromkeys(changed)))

        run_stages(self.stages, every_function())
        run_stages(self.last_clean_up, every_function() if has_changed else ())

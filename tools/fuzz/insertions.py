"""Putting the user's passes into each route, at named or random steps, and noting their changes."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import parse_pipeline

from vyre.backends.conversion import ConversionPass
from vyre.common.errors import InputError
from vyre.passes.lower.lower import LowerPass
from vyre.runtime.compile.cache import fingerprint
from vyre.runtime.compile.pipeline import Pipeline
from vyre.tools.fuzz.compare import Route
from vyre.tools.opt.catalog import Catalog, EditOption, parse_passes


class _WatchedPass(ModulePass):
    """A pass that adds its name to a set when it changes the IR."""

    inner: ModulePass
    changed_by: set[str]

    def __init__(self, inner: ModulePass, changed_by: set[str]) -> None:
        vars(self).update(name=inner.name, inner=inner, changed_by=changed_by)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        before = None if self.name in self.changed_by else fingerprint(op)
        self.inner.apply(ctx, op)
        if before is not None and before != fingerprint(op):
            self.changed_by.add(self.name)


class Insertions:
    """The routes, and what the command line adds to them. Raises `InputError` for a bad name."""

    def __init__(
        self,
        routes: Sequence[Route],
        catalog: Catalog,
        passes: str,
        edits: Sequence[EditOption],
        random_steps: int,
    ) -> None:
        self._routes, self._edits, self._scattered = list(routes), list(edits), list[str]()
        if parse_passes(passes, catalog) and random_steps:
            self._scattered = [str(spec) for spec in parse_pipeline(passes.strip())] * random_steps
        elif passes:
            self._edits.insert(0, EditOption("--insert-after", LowerPass.name, passes))
            self._routes.insert(0, Route("the passes given", "reference", (LowerPass(),)))
        texts = (*self._scattered, *(edit.passes for edit in self._edits))
        self._passes = {text: parse_passes(text, catalog) for text in texts}
        self.names = [*dict.fromkeys(p.name for each in self._passes.values() for p in each)]
        """Of the user's passes."""
        self._require_steps()

    def _require_steps(self) -> None:
        """A route may lack a step, as level 0 lacks the optimiser's, but one must have it."""
        pipeline = Pipeline(step for route in self._routes for step in route.passes)
        for edit in self._edits:
            pipeline = edit.apply(pipeline, self._passes[edit.passes])

    def routes(self, seed: int, changed_by: set[str]) -> list[Route]:
        """The routes for one case. Running one adds the passes that change the IR to the set."""
        return [
            self._edited(route, Random(f"{seed} {route.name}"), changed_by)
            for route in self._routes
        ]

    def _edited(self, route: Route, random: Random, changed_by: set[str]) -> Route:
        pipeline, last, made = Pipeline(route.passes), route.passes[-1], []
        # After a conversion that emits, there is no IR left to change.
        places = pipeline.places[: -1 if isinstance(last, ConversionPass) and last.emit else None]
        drawn = [EditOption("--insert-after", random.choice(places), p) for p in self._scattered]
        for edit in (*drawn, *self._edits):
            passes = [_WatchedPass(step, changed_by) for step in self._passes[edit.passes]]
            try:
                pipeline = edit.apply(pipeline, passes)
            except InputError:  # Only other routes have this step.
                continue
            made.append(str(edit))
        return route._replace(passes=pipeline.passes, edits=" ".join(made))

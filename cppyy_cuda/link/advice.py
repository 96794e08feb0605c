"""Joins all the obstacles of a kernel into one refusal, which ends in the call of `configure` that removes them.

The first obstacle is told in full, with the calls that lead to it. If there are more, all are listed by cause, a line
each. An argument of `configure` replaces its earlier value, so each list in the call begins with what is set already.
"""

import itertools
from collections.abc import Iterator, Sequence

from cppyy_cuda import settings
from cppyy_cuda.errors import CompileError
from cppyy_cuda.link import cuts, per_thread_names
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.obstacles import Cause, Frame, Obstacle
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import definitions

IGNORE_CATCH = "CPPYY_CUDA_THROW_STOPS"
_MOST_FRAMES, _MOST_IN_A_GROUP, _WIDTH = 6, 25, 200


def _shown(frames: Sequence[Frame]) -> list[str]:
    lines = [f"  {frame.where}\n    {frame.code}".rstrip() for frame in frames]
    if len(lines) > _MOST_FRAMES:
        return [*lines[:3], f"  ... {len(lines) - _MOST_FRAMES} more calls", *lines[3 - _MOST_FRAMES :]]
    return lines


def _entry(obstacle: Obstacle) -> str:
    where = "".join(f"{frame.where}: " for frame in obstacle.frames[-1:])
    return f"  {where}{obstacle.subject[:_WIDTH] or obstacle.sentence}"


def _listed(obstacles: Sequence[Obstacle]) -> Iterator[str]:
    yield f"In all, {len(obstacles)} things are in the way."
    for cause, group in itertools.groupby(obstacles, lambda obstacle: obstacle.cause):
        entries = list(map(_entry, group))
        yield f"{cause.value}:"
        yield from entries[:_MOST_IN_A_GROUP]
        if len(entries) > _MOST_IN_A_GROUP:
            yield f"  ... and {len(entries) - _MOST_IN_A_GROUP} more, which are in this error's `log`"


def _on_stops(set_up: Sequence[str]) -> str:
    sentence = "`stop` is for functions that no thread calls, and one that does stops."
    if set_up:
        return f"{sentence} Let the host do the set-up of {', '.join(set_up)} first."
    return sentence + ' host_code="stop" would do the same for any such code.' * (settings.current.host_code != "stop")


def _remedies(
    obstacles: Sequence[Obstacle], explainer: Explainer, may_stop: bool, set_up: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Gives each argument for `configure`, with a sentence on what the user accepts by it."""
    now = settings.current
    missing = {goal for each in obstacles if each.cause.is_missing_code for goal in each.goals}
    if missing and may_stop or set_up:
        chosen = cuts.choose(explainer, missing if may_stop else set())
        chosen = chosen._replace(set_up=sorted({*set_up, *chosen.set_up}))
        if names := [*chosen.set_up, *chosen.doomed]:
            yield f"stop={[*now.stop, *names]}", _on_stops(chosen.set_up)
        obstacles = [each for each in obstacles if not each.goals or not each.goals.isdisjoint(chosen.reached)]
        if (
            may_stop
            and any(each.cause.is_missing_code and each.goals for each in obstacles)
            and now.host_code != "stop"
        ):
            yield 'host_code="stop"', "If no thread gets to such code, `host_code` makes it a stop."
    causes = {each.cause for each in obstacles}
    if written := {each.symbol for each in obstacles if each.cause is Cause.SHARED_WRITE}:
        names = per_thread_names.for_symbols(written, explainer.compiled.translations)
        yield (
            f"per_thread={[*now.per_thread, *names]}",
            "`per_thread` gives each thread a copy, and drops its changes. Each starts from the same value, so all "
            "would get the same numbers from a random generator.",
        )
    if Cause.CATCH in causes:
        yield f"defines={[*now.defines, IGNORE_CATCH]}", "The macro says that nothing is thrown there."
    if Cause.LONG_DOUBLE in causes:
        yield 'long_double="double"', "`long_double` computes at the precision of a double."


def refusal(
    obstacles: Sequence[Obstacle], explainer: Explainer, *, may_stop: bool = False, set_up: Sequence[str] = ()
) -> CompileError:
    """Gives the error for one or more obstacles. Only with `may_stop` does it offer stops for missing code.

    `set_up` names the functions that have been cut out already, to see what else is in the way.
    """
    order = list(Cause)
    every = sorted(obstacles, key=lambda obstacle: order.index(obstacle.cause))
    distinct = list({(each.cause, each.frames[-1:], each.subject or each.sentence): each for each in every}.values())
    first = every[0]
    lines = [first.sentence[:600], *_shown(first.frames), *(_listed(distinct) if len(distinct) > 1 else ())]
    lines += dict.fromkeys(each.advice for each in every if each.advice)
    if remedies := dict(_remedies(every, explainer, may_stop, set_up)):
        lines += [" ".join(remedies.values()), f"cppyy_cuda.configure({', '.join(remedies)})"]
    logs = [*dict.fromkeys(each.log for each in every if each.log)]
    logs = logs or [log for translation in explainer.compiled.translations for log in translation.logs]
    logs += map(_entry, distinct if len(distinct) > _MOST_IN_A_GROUP else ())
    return CompileError(symbols.as_written(definitions.readable("\n".join(lines))), "\n".join(logs) or first.sentence)

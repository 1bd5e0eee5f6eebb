"""What becomes of the constraint in one request's body: it is left for the backend, moved, or refused."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from ...constraint import Constraint
from ...limits import ConstraintError
from .. import fields, guides
from ..parcel import Parcel
from ..release import BACKEND
from ..settings import Settings, warn_of_leaving
from .delivery import ByExtraArgument, Delivery
from .routes import Route

Body = dict[str, Any]

_NATIVE = {"structured_outputs", "response_format"}
_NO_BACKEND = "on this vLLM release guiderail is a logits processor, which cannot enforce"


class Intake:
    """One server's way with requests."""

    def __init__(self, settings: Settings, way: Delivery) -> None:
        self.settings, self._way = settings, way
        self._is_backend = settings.engine == BACKEND

    def watches_calls(self, body: Body) -> bool:
        """Tell whether the request's tools must come before the backend's eyes, by way of a tool parser."""
        demands = fields.demands_a_grammar(body)
        if demands and not self._is_backend:
            leave = warn_of_leaving if self.settings.leaves_tools else self.settings.leave_to_vllm
            leave(f"{_NO_BACKEND} tool calls")
        return demands and self._is_backend

    @staticmethod
    def take_allowed_tools(body: Body, parcel: Parcel) -> bool:
        """Show vLLM, which ignores or refuses `allowed_tools`, only its mode. Return whether the body has changed."""
        if allowed := fields.allowed_tools(body.get("tool_choice")):
            body["tool_choice"], parcel.allowed = allowed
            parcel.as_sent["tool_choice"] = {"type": "allowed_tools", "mode": allowed[0], "tools": allowed[1]}
        return allowed is not None

    async def take(self, body: Body, exact: Callable[[], Body], route: Route, parcel: Parcel) -> bool:
        """Deal with a body's constraint, and return whether the body has changed. `exact` reads it with no rounding."""
        stated = fields.stated_fields(body)
        if not stated and (route.request or not any(name in body for name in fields.FIELDS)):
            return False
        if route.request:
            return await self._take_beside(body, exact, route, parcel, stated)
        for name in set(stated) - {*fields.FIELDS, "vllm_xargs"}:
            raise ConstraintError(f"this route does not read `{name}`: use `response_format`")
        try:
            constraint = await self._checked(exact())
        except ConstraintError as error:
            if route.always_ours or not _NATIVE.issuperset(stated):
                raise
            if self.settings.enforce_all or not self._is_backend:  # else the backend will meet it, and warn
                self.settings.leave_to_vllm(error)
            return False
        if self._is_backend and stated == ["response_format"] and _reads_alike(body, constraint, self.settings):
            parcel.constraint, parcel.delivered = constraint, True  # it stays, since a chat template may show it
            return False
        return self._move(body, constraint, self._way, parcel)

    async def _take_beside(
        self, body: Body, exact: Callable[[], Body], route: Route, parcel: Parcel, stated: list[str]
    ) -> bool:
        """On a route with fields of its own, leave those to vLLM, and move any other into `vllm_xargs`."""
        others = [name for name in stated if name == "vllm_xargs" or not route.reads(name)]
        if not others:
            if not self._is_backend:
                self.settings.leave_to_vllm(f"{_NO_BACKEND} `{stated[0]}` on this route")
            elif self.settings.enforce_all:  # the backend would refuse it only after a stream has begun
                await self._checked(fields.as_response_format(body, stated[0]))
            return False
        if (
            self.settings.engine == "V0"
            or not route.reads("vllm_xargs")
            or not {*fields.FIELDS, "vllm_xargs"}.issuperset(others)
        ):
            own = next((f": use `{name}`" for name in route.own_fields if route.reads(name)), "")
            raise ConstraintError(f"this route does not read `{others[0]}`{own}")
        if others != stated:
            raise ConstraintError("the request has more than one constraint")
        return self._move(body, await self._checked(exact()), ByExtraArgument(), parcel)

    async def _checked(self, body: Body) -> Constraint | None:
        """Return a body's constraint, once it is known to compile."""
        constraint = fields.find_constraint(body, self.settings)
        if constraint is None or (self._is_backend and guides.needs_vocabulary(constraint)):  # the backend knows it
            return constraint
        if guides.is_known(constraint):
            guides.check(constraint)
        else:
            await asyncio.wrap_future(guides.compilers.submit(guides.check, constraint))
        return constraint

    @staticmethod
    def _move(body: Body, constraint: Constraint | None, way: Delivery, parcel: Parcel) -> bool:
        for name in fields.FIELDS:
            body.pop(name, None)
        if constraint is not None:
            way.send(parcel, constraint, body)
        return True


def _reads_alike(body: Body, constraint: Constraint | None, settings: Settings) -> bool:
    """Tell whether vLLM would find the same constraint in a body's `response_format` as we did."""
    own = body["response_format"]
    return "schema" not in own and fields.find_constraint({"response_format": own}, settings) == constraint

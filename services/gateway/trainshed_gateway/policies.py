"""The policy of the route that a request has reached."""

from starlette.types import Scope

from trainshed_shared.web.policies import Policy, declared_on


def policy_of(scope: Scope) -> Policy:
    """The proxy notes that of another service's route in the request's state. The gateway's own carry theirs."""
    return scope.get("state", {}).get("policy") or declared_on(scope.get("endpoint"))

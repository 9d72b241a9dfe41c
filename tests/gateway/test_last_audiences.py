"""Who could see a deleted thing is remembered for as long as an event about it is kept, and no longer."""

import pytest

from tests.database import query
from tests.harness import eventually

pytestmark = pytest.mark.needs("one_node")

LONG_AGO = "2001-01-01T00:00:00Z"


@pytest.fixture
def remembered(stack, client, name):
    """For which services the audience is still there, after retention has run."""
    for service in ("scheduler", "registry"):
        for thing, time in ((name, "2001-06-01"), (f"{name}-recent", "now")):
            query(
                stack, service, f"INSERT INTO last_audiences (name, kind, deleted_at) VALUES ($1, '', '{time}')", thing
            )

    def check(thing):
        client.retention.apply()
        asked = "SELECT 1 FROM last_audiences WHERE name = $1"
        return [service for service in ("scheduler", "registry") if query(stack, service, asked, thing)]

    return check


def test_an_audience_goes_with_the_last_event_and_delivery_that_precede_it(stack, client, new_queue, remembered, name):
    queue = new_queue()
    [[position, body]] = eventually(
        lambda: query(stack, "gateway", "SELECT position, body FROM events WHERE queue = $1 LIMIT 1", queue)
    )
    aged = f"""regexp_replace($1, '"time": ?"[^"]+"', '"time": "{LONG_AGO}"')"""
    hook = client.subscriptions.create("webhook", url="https://hook.invalid/", queues=[queue], types=["job.failed"])
    try:
        query(stack, "gateway", f"UPDATE events SET body = {aged} WHERE position = $2", body, position)
        assert remembered(name) == ["scheduler", "registry"]
        logged = f"INSERT INTO deliveries (event, subscription, state, tries, created_at) VALUES ({aged}, $2, "
        query(stack, "gateway", logged + "'delivered', '{}', now())", body, hook.id)
        query(stack, "gateway", "UPDATE events SET body = $1 WHERE position = $2", body, position)
        assert remembered(name) == ["scheduler", "registry"]  # it may be delivered again
    finally:
        client.subscriptions.delete(hook.id)
    assert remembered(name) == []
    assert remembered(f"{name}-recent") == ["scheduler", "registry"]

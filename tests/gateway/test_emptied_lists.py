"""Taking the last entry off a list never lets more people in, or more data out."""

import pytest

from tests.console import logged_in
from trainshed import BadInputError, NotFoundError

pytestmark = pytest.mark.needs("one_node")


def test_removing_the_last_member_closes_a_queue(stack, client, http, jobs, new_queue, new_user):
    (member, _), (_, strangers_key) = new_user(), new_user()
    queue = new_queue(members=[member], paused=True)
    job = jobs.submit("true", queue=queue)
    with stack.client(strangers_key) as stranger:

        def is_open():
            seen = [each.id for each in stranger.jobs.list(queue=queue)] == [job.id]
            assert seen == (queue in [each.name for each in stranger.queues.list()])
            return seen

        for remove in (
            lambda: client.queues.update(queue, {"members": []}),
            lambda: client.queues.update(queue, {"members": None}),
            lambda: http.patch(f"/queues/{queue}", content="members:\n").raise_for_status(),
            lambda: stack.cli("queue", "update", queue, "--set", "members="),
            lambda: stack.cli("queue", "update", queue, "--member", ""),
        ):
            client.queues.update(queue, {"members": [member]})
            remove()
            assert client.queues.update(queue, {"description": "later"}).members == []
            assert not is_open()

        client.queues.update(queue, {"members": [member]})
        client.users.update(member, disabled=True)
        assert not is_open()

        with pytest.raises(BadInputError, match="either `members` or `everyone`"):
            client.queues.update(queue, {"members": [member], "everyone": True})
        assert "Every user can now use it" in stack.cli("queue", "update", queue, "--everyone").stdout
        client.queues.update(queue, {"members": None})  # what was read from an open queue can be written back
        assert is_open()
        client.queues.update(queue, {"everyone": False})
        assert not is_open()


def test_the_console_opens_a_queue_only_by_its_switch(stack, client, new_queue, tmp_path):
    queue = new_queue(members=["admin"])
    with logged_in(stack, tmp_path / "failure.png") as console:
        console.go("Queues")
        console.click("link", queue)
        console.open_dialog("button", "Edit")
        console.field("Members").press("Backspace")
        console.field("Members").blur()  # its list of users would cover the button
        console.finish_dialog("Save")
        assert client.queues.get(queue).members == []
        console.open_dialog("button", "Edit")
        console.field("Open to everyone").check()
        console.finish_dialog("Save")
        assert client.queues.get(queue).members is None


def test_naming_a_storages_users_takes_it_from_everyone_else(stack, client, http, new_user, name):
    client.storages.add(name, folder="/mnt/nas", everyone=True)
    with stack.client(new_user()[1]) as member:
        assert member.storages.get(name).everyone
        http.patch(f"/storages/{name}", json={"users": []}).raise_for_status()
        with pytest.raises(NotFoundError):
            member.storages.get(name)
    client.storages.delete(name)


@pytest.fixture
def mail_server(client):
    """Nothing is sent to it."""

    def set_again(**options):
        return client.mail_server.set("127.0.0.1", sender="shed@example.com", security="none", **options)

    yield set_again
    client.mail_server.delete()


def test_a_mail_server_that_is_set_again_keeps_its_domains(mail_server):
    mail_server(domains=["example.com"])
    assert mail_server().domains == ["example.com"]
    assert mail_server(domains=[]).domains == []


def test_a_filter_is_lifted_only_on_request(stack, client, mail_server, new_queue):
    mail_server()
    filters = {"queues": [new_queue()], "types": ["job.failed"]}
    made = client.subscriptions.create("email", to=["team@example.com"], **filters)
    try:
        client.subscriptions.update(made.id, paused=True)
        for emptied in filters:
            with pytest.raises(BadInputError, match=f"{emptied}: .*lift_filters"):
                client.subscriptions.update(made.id, **{emptied: []})
        assert client.subscriptions.update(made.id, jobs=[]).queues == filters["queues"]  # it was empty before
        stack.cli("subscription", "update", made.id, "--queue", "", "--lift-filters")
        assert client.subscriptions.get(made.id).queues == []
    finally:
        client.subscriptions.delete(made.id)

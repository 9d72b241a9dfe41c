"""Where a subscription may send. Names go to a stub resolver, and connections to this file's own loopback servers."""

import asyncio
import socket
import ssl
from email.message import EmailMessage
from ipaddress import ip_address

import httpx
import pytest
from aiosmtpd.smtp import AuthResult

from tests.certificates import contexts_for
from tests.receivers import MailReceiver, WebReceiver
from trainshed_gateway.subscriptions.addresses import is_permitted
from trainshed_gateway.subscriptions.kinds.kind import Answer, Post
from trainshed_gateway.subscriptions.mailer import send_mail
from trainshed_gateway.subscriptions.poster import Poster
from trainshed_proto.subscriptions import AllowedNetwork, NewMailServer

FIRST, SECOND = "127.0.0.1", "127.0.0.2"
ONLY_FIRST, BOTH = [AllowedNetwork(network=FIRST)], [AllowedNetwork(network="127.0.0.0/30")]
TRUSTING_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.fixture(autouse=True)
def no_real_resolver(monkeypatch):
    real = socket.getaddrinfo

    def only_our_addresses(host, *arguments, **options):
        assert host in (FIRST, SECOND), f"{host} was given to the real resolver"
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_our_addresses)


@pytest.fixture
def servers():
    with WebReceiver(FIRST) as first, WebReceiver(SECOND, first.port) as second:
        yield first, second


def post(url, allowed, *answers, tls=TRUSTING_NOBODY, seconds=15):
    """Each question to the resolver takes the next of `answers`."""
    answers = list(answers)

    async def resolve(_host):
        if not answers:
            raise socket.gaierror
        return [ip_address(each) for each in answers.pop(0)]

    return asyncio.run(Poster(tls, resolve, seconds).post(httpx.URL(url), Post(b"{}", query={"n": 1}), allowed))


def test_which_addresses_are_private():
    """Only judged: nothing connects to these."""
    private = [
        "127.0.0.1",
        "10.0.0.1",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.0.7",
        "100.64.0.1",
        "192.0.0.9",
        "0.0.0.0",
    ]
    private += ["224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fd00::1", "fec0::1", "ff0e::1"]
    private += ["::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::10.0.0.1", "2002:7f00:1::"]
    public = ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"]
    assert [each for each in private + public if is_permitted(ip_address(each), 443, [])] == public
    allowed = [AllowedNetwork(network="10.1.2.3/16", ports=[443])]
    cases = [("10.1.9.9", 443), ("::ffff:10.1.9.9", 443), ("10.1.9.9", 80), ("10.2.0.1", 443)]
    assert [is_permitted(ip_address(each), port, allowed) for each, port in cases] == [True, True, False, False]


def test_a_name_is_refused_if_any_of_its_addresses_is(servers):
    url = f"http://receiver.test:{servers[0].port}/"
    other_port = [AllowedNetwork(network=FIRST, ports=[servers[0].port - 1])]
    for allowed, addresses in (([], [FIRST]), (other_port, [FIRST]), (ONLY_FIRST, [FIRST, SECOND])):
        outcome = post(url, allowed, addresses)
        assert (outcome.final, "receiver.test points to a private address" in outcome.error) == (True, True)
    assert "is a private address" in post(servers[0].url, []).error
    assert post(url, BOTH).error == "The name receiver.test cannot be resolved."
    assert not any(server.got for server in servers)


def test_the_connection_goes_to_the_address_that_was_checked_and_no_further(servers, monkeypatch):
    first, second = servers
    monkeypatch.setenv("ALL_PROXY", second.url)
    monkeypatch.setenv("HTTP_PROXY", second.url)
    first.answers["/hook"] = [(307, "x" * 1_000_000, {"Location": f"{second.url}/hook"})]
    answer = post(f"http://receiver.test:{first.port}/hook?key=k", ONLY_FIRST, [FIRST], [SECOND])
    [received] = first.got["/hook"]
    assert (received.headers["host"], received.query) == (f"receiver.test:{first.port}", {"key": "k", "n": "1"})
    assert (answer.status, len(answer.text), second.got) == (307, 16_384, {})


def test_the_next_address_is_tried_and_a_slow_receiver_is_given_up():
    with WebReceiver(FIRST) as server, socket.socket() as deaf:
        deaf.bind((SECOND, server.port))
        assert post(f"http://receiver.test:{server.port}/", BOTH, [SECOND, FIRST]) == Answer(200, "ok")
        assert post(f"{server.url}/slow", BOTH, seconds=0.1).error == f"{FIRST} did not answer in 0.1 seconds."


def test_the_certificate_must_be_for_the_name(tmp_path):
    serving, trusting = contexts_for(tmp_path, "receiver.test")
    with WebReceiver(FIRST, tls=serving) as server:
        assert post(f"https://receiver.test:{server.port}/", BOTH, [FIRST], tls=trusting) == Answer(200, "ok")
        assert (
            "CERTIFICATE_VERIFY_FAILED" in post(f"https://other.test:{server.port}/", BOTH, [FIRST], tls=trusting).error
        )
        assert len(server.got["/"]) == 1


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_mail_goes_over_tls_with_a_login_and_refusals_are_told_apart(tmp_path):
    serving, trusting = contexts_for(tmp_path, FIRST)

    def check(_server, _session, _envelope, _mechanism, login):
        return AuthResult(success=(login.login, login.password) == (b"shed", b"right"), handled=False)

    def send(receiver, *to, password="right", tls=trusting):
        server = NewMailServer(host=FIRST, port=receiver.port, sender="shed@x.test", username="shed", password=password)
        outcome = asyncio.run(send_mail(server, tls, EmailMessage(), to))
        return outcome.status, outcome.error is not None, outcome.final

    with MailReceiver(tls_context=serving, require_starttls=True, authenticator=check, auth_required=True) as receiver:
        assert send(receiver, "ada@x.test") == (250, False, False)
        assert send(receiver, "ada@x.test", password="wrong") == (535, True, False)
        assert send(receiver, "ada@x.test", tls=TRUSTING_NOBODY) == (None, True, False)
        assert send(receiver, "nobody@x.test") == (550, True, True)
        assert send(receiver, "full@x.test") == (452, True, False)
        assert send(receiver, "bo@x.test", "nobody@x.test") == (None, True, True)
        assert [to for to, _ in receiver.got] == [["ada@x.test"], ["bo@x.test"]]
    with MailReceiver() as without_tls:
        assert (send(without_tls, "ada@x.test"), without_tls.got) == ((None, True, False), [])

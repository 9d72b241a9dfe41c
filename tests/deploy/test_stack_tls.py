"""Which certificates `trainshed up` uses."""

import pytest

from trainshed_deploy.stack.home import Home
from trainshed_deploy.stack.tls import choose_tls, parse_own_certificate
from trainshed_proto.errors import BadInputError
from trainshed_shared.certificates import Authority, hosts_in

ADDRESS = "127.0.0.2"


@pytest.fixture
def up(tmp_path):
    (home := Home(tmp_path / "home")).create()

    def up(listen=None, own=None, no_tls=False):
        before = home.load()
        tls = choose_tls(home.path / "tls", before.listen, before.tls, listen=listen, own=own, no_tls=no_tls)
        return home.configure(None, listen or before.listen, tls)

    return up


@pytest.fixture
def own(tmp_path):
    authority, files = Authority.create(), [tmp_path / name for name in ("cert", "key", "ca")]
    for file, text in zip(files, [*authority.issue(["train.test"]), authority.pair.certificate], strict=True):
        file.write_text(text)
    return parse_own_certificate(*files)


def test_the_authority_outlasts_a_move_and_the_certificate_follows_it(up):
    assert up().tls is None
    authority = up(ADDRESS).tls.authorities.read_text()
    moved = up("127.0.0.3").tls
    assert (moved.authorities.read_text(), "127.0.0.3" in hosts_in(moved.public[0].read_text())) == (authority, True)


def test_the_choice_is_remembered_with_the_address(up, own):
    up(ADDRESS, no_tls=True)
    assert up().public_url("gateway").startswith(f"http://{ADDRESS}:")
    up(own=own)
    config = up()
    assert config.public_url("gateway").startswith("https://train.test:")
    assert config.tls.public == (own.certificate, own.key)
    assert own.authority.read_text() in config.tls.authorities.read_text()
    assert up(ADDRESS).tls.own is None
    assert up("127.0.0.1").tls is None


def test_a_certificate_that_cannot_be_used_is_refused(up, own):
    with pytest.raises(BadInputError, match="--listen ADDRESS"):
        up(own=own)
    with pytest.raises(BadInputError, match="both --tls-cert and --tls-key"):
        parse_own_certificate(own.certificate, None, None)
    own.key.write_text(Authority.create().pair.key)
    with pytest.raises(BadInputError, match="its unencrypted key"):
        up(ADDRESS, own)

import pytest

from trainshed._login import Login, find_login, saved_login_file, stack_home
from trainshed_proto.errors import BadInputError, UnauthorizedError

STACK, SAVED, VARIABLES, GIVEN = (Login(f"http://127.0.0.1:{port}", f"key{port}") for port in range(1, 5))


@pytest.fixture(autouse=True)
def new_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("TRAINSHED_URL", "TRAINSHED_TOKEN", "TRAINSHED_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)


def test_each_source_beats_the_ones_before(monkeypatch):
    with pytest.raises(UnauthorizedError, match="trainshed up"):
        find_login()
    STACK.save(stack_home() / "login.json")
    assert find_login() == STACK
    SAVED.save(saved_login_file())
    assert find_login() == SAVED
    monkeypatch.setenv("TRAINSHED_HOME", str(stack_home()))
    assert find_login() == STACK
    monkeypatch.setenv("TRAINSHED_URL", f"{VARIABLES.url}/api/v1/")
    monkeypatch.setenv("TRAINSHED_TOKEN", f"{VARIABLES.token}\r\n")
    assert find_login() == VARIABLES
    assert find_login(*GIVEN) == GIVEN


def test_a_stored_key_goes_only_to_its_own_server():
    SAVED.save(saved_login_file())
    STACK.save(stack_home() / "login.json")
    assert find_login(f"{STACK.url}/") == STACK
    assert find_login(token="other") == Login(SAVED.url, "other")
    with pytest.raises(UnauthorizedError, match="no key for"):
        find_login(GIVEN.url)


def test_a_saved_login_is_private():
    SAVED.save(saved_login_file())
    assert saved_login_file().stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("content", ["", "[]", '{"url": "x"}', '{"url": "x", "token": null}'])
def test_a_damaged_login_says_what_to_do(content):
    SAVED.save(saved_login_file())
    saved_login_file().write_text(content)
    with pytest.raises(BadInputError, match="log in again"):
        find_login()


def test_an_address_needs_its_scheme():
    with pytest.raises(BadInputError, match="like http://"):
        find_login("127.0.0.1:8470", "key")

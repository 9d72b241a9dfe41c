import hypothesis
import pytest

pytest.register_assert_rewrite("tests.harness")
pytest_plugins = ["tests.fixtures", *(f"tests.stacks.{name}" for name in ("idle", "local", "machines", "split"))]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=200, database=None)
hypothesis.settings.load_profile("seeded")

# The fixtures that a module may name with `needs`, in the order in which they start. The longest come first, so that
# the workers end together.
SHARED_STACKS = ["one_node", "three_nodes", "hub", "split_deployment"]


def need_of(node):
    return next((mark.args[0] for mark in node.iter_markers("needs")), None)


@pytest.fixture(scope="session", autouse=True)
def needs(request):
    """Each shared stack depends on it, and so stops when a worker goes on to tests that need another."""
    return request.param


@pytest.fixture(scope="session")
def stack(needs, request):
    return request.getfixturevalue(needs)


def pytest_generate_tests(metafunc):
    need = pytest.param(need_of(metafunc.definition), id=pytest.HIDDEN_PARAM)
    metafunc.parametrize("needs", [need], indirect=True, scope="session")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a stack or a file go to one worker, so that what they share is made once."""
    written_order = {item: place for place, item in enumerate(items)}
    for item in items:
        group = need_of(item) or f"{item.path.parent.name}-{item.path.stem}"
        if group == "one_node":  # it is long enough to earn a second stack
            group += "-1" if item.path.name < "test_p" else "-2"
        item.add_marker(pytest.mark.xdist_group(group))
    result = yield
    starts_a_stack = {item.path for item in items if "idle" in item.fixturenames}

    def order(item):
        rank = [*SHARED_STACKS, None].index(need_of(item))
        return rank, item.path not in starts_a_stack, item.path.name, item.path, written_order[item]

    items.sort(key=order)
    return result

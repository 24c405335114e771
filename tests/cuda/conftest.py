import gc
import signal

import pytest

import cuda_support
from cuda_support import LAST_DEVICE, ON_STANDIN, Memory, counted, eventually

# A job that a shell starts in the background ignores Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if not ON_STANDIN:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("standin")])
        items[:] = [item for item in items if not item.get_closest_marker("standin")]


def pytest_report_header():
    return f"driver: {'the stand-in' if ON_STANDIN else 'a real one'}, with {LAST_DEVICE + 1} devices"


@pytest.fixture(scope="session", autouse=True)
def _private_streams():
    with cuda_support.cleanup:
        for device in range(LAST_DEVICE + 1):
            Memory(1, device).read()


def _live():
    now = counted()
    return now.allocations, now.streams, now.events, now.pushed_contexts, now.queued_copies


@pytest.fixture(autouse=True)
def _nothing_is_left_or_misused(request):
    live, misuses = _live(), counted().misuses
    with cuda_support.cleanup:
        yield
    # A failure's traceback keeps its tensors.
    if _live() != live and not request.session.testsfailed:
        gc.collect()
        assert eventually(lambda: _live() == live), f"{_live()} are left, after {live}"
    assert counted().misuses == misuses or request.node.get_closest_marker("misuses")

import itertools

import pytest

from support import users


@pytest.fixture(params=itertools.product(users.BACK_ENDS, users.USERS), ids="-".join)
def fenced(box, request):
    """The box under each back end, as root and as an ordinary user."""
    return users.confine(box, *request.param)

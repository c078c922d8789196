"""Heavy work changes the interpreter's settings only while it runs."""

import gc

import pytest

from tilelang_ascend._cpython import heavy


def test_collections_are_rare_inside_and_as_before_afterwards():
    before, inside = gc.get_threshold(), []

    @heavy
    def fails():
        inside.extend([gc.get_threshold()[0], heavy(gc.get_threshold)()[0], gc.get_threshold()[0]])
        raise KeyError

    with pytest.raises(KeyError):
        fails()
    assert len(set(inside)) == 1 and inside[0] > 10 * before[0]
    assert gc.get_threshold() == before


def test_a_user_who_turned_collections_off_keeps_that():
    before = gc.get_threshold()
    gc.set_threshold(0)
    try:
        assert heavy(gc.get_threshold)()[0] == 0
    finally:
        gc.set_threshold(*before)

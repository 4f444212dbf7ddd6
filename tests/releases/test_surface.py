"""The code keeps every promise in surface.txt."""

import argparse

import pytest

from tests.releases import surface


@pytest.fixture(scope="module")
def now():
    return surface.present()


def test_nothing_recorded_is_gone_or_changed(now):
    faults = surface.broken(surface.recorded(), now)
    assert not faults, "\n".join(["Users rely on these: see docs/compatibility.md.", *faults])


def test_each_addition_is_recorded(now):
    advice = "If these are to be public for good, record them: python -m tests.releases.surface"
    added = sorted(now - surface.recorded())
    assert not added, "\n".join([advice, *added])


def facts(**flags):
    parser = argparse.ArgumentParser()
    for name, options in flags.items():
        parser.add_argument(f"--{name}", **options)
    return set(surface.flags(parser))


@pytest.mark.parametrize(
    ("change", "breaks"),
    [
        ({"seed": {"default": 1}}, False),
        ({"out": {}}, False),
        ({"format": {"choices": ["a", "b", "c"], "default": "a"}}, False),
        ({"seed": {"required": True}}, True),
        ({"format": {"choices": ["a"], "default": "a"}}, True),
        ({"format": {"choices": ["a", "b"], "default": "b"}}, True),
        ({"out": {"action": "store_true"}}, True),
    ],
)
def test_only_a_change_that_could_stop_a_script_counts(change, breaks):
    before = {"out": {"required": True}, "format": {"choices": ["a", "b"], "default": "a"}}
    assert bool(surface.broken(facts(**before), facts(**before | change))) == breaks

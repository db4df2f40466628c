"""Describing estimates in Markdown."""

from fairdialog.metrics.estimates import Estimate
from fairdialog.report.markdown import describe_change


def test_direction_depends_on_the_interval_not_on_the_value():
    assert describe_change(Estimate(-3, -5, -1, 9)) == "**lower** (-3.0 points [-5.0, -1.0])"
    assert describe_change(Estimate(-3, -7, 1, 9)).startswith("**no clear change**")
    assert describe_change(Estimate(1.2, 1.1, 1.3, 9), "ratio").startswith("**higher**")
    assert describe_change(Estimate(1.2, 0.9, 1.5, 9), "ratio").startswith("**no clear change**")
    assert describe_change(Estimate(2, n=1)).startswith("**too few rows")
    assert describe_change(Estimate()) == "**not measured**"

"""The report of the strict clock's limit. It has a run's sections, less those on sampling."""

from softclock.analyses.infinite_sites.result import StrictLimit
from softclock.reporting import run_report
from softclock.reporting.conflicts import review_calibrations
from softclock.reporting.page import Page


def build_report(limit: StrictLimit) -> Page:
    reviews = review_calibrations(limit.analysis, limit.draws, limit.prior)
    page = Page(f"Infinite-sites limit: {limit.analysis.name}")
    run_report.add_verdict(page, limit, reviews)
    page.paragraph(
        "Under the strict clock, infinitely long sequences fix the ratios of all ages, but not their scale, since a "
        "distance is a rate times an age. What is left is the prior on ages and rates along that one line (equation "
        f"16 of dos Reis & Yang 2013). Every interval's width is {limit.relative_width:.1%} of its node's age, and "
        "only better calibrations, or a better prior on the rate, can lower that."
    )
    run_report.add_time_tree(page, limit)
    run_report.add_calibrations(page, limit, reviews)
    run_report.add_settings(page, limit)
    return page

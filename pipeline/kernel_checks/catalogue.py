"""Every check. A test fails if a kernel is reached by none."""

from pipeline.kernel_checks.plain import (
    c4_lines,
    content,
    counts,
    decontamination,
    dedup,
    domain,
    extraction,
    languages,
    scoring,
    text,
    words,
)

CHECKS = [
    check
    for module in (
        text,
        words,
        counts,
        c4_lines,
        languages,
        content,
        dedup,
        decontamination,
        domain,
        extraction,
        scoring,
    )
    for check in module.CHECKS
]

from pathlib import Path

from ctxvet.store import debug_log


def report_unexpected(error: BaseException, path: Path) -> str:
    return debug_log.report_unexpected(error)

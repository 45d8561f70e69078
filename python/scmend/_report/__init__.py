"""``scmend.report``."""

from scmend._report.page import UMAP_KEY, create_sample, report, write_report

__all__ = ["UMAP_KEY", "create_sample", "report", "write_report"]

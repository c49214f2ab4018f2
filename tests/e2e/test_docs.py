import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_manual_has_a_row_for_each_limit():
    defined = re.findall(r"#define (MR_MAX_\w+)", (ROOT / "base/limits.h").read_text())
    assert set(re.findall(r"MR_MAX_\w+", (ROOT / "docs/limits.md").read_text())) == set(defined)


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [page.parent / to for page in pages for to in re.findall(r"\]\(([^):#]+)[#)]", page.read_text())]
    assert links
    assert [link for link in links if not link.exists()] == []

"""The search tool, the research workflow and its check."""

import runpy
import shutil

import pytest

from support.box import REPOSITORY
from support.model_server import call, done, shell, write
from support.starter import add_workflow, run_workflow

SKILL = "SKILLS/check-citations"
audit = runpy.run_path(REPOSITORY / SKILL / "scripts/check_citations.py")["audit"]
REPORT = "mdos-out/REPORT.md"
PAGE = "<html><body><p>The Moon causes <b>most</b> of the tide.</p></body></html>"
A, B = "https://a.test/tides_(sea)", "https://b.test/"
PAGES = [
    (
        A,
        "The Moon causes **most** of\nthe [tide](/x). It isn\u2019t unsafe at -3.5 m.",
    ),
    (B, "The Sun adds 30% more per m<sup>2</sup>. 潮汐是海水的涨落。"),
]


@pytest.fixture
def research(box, model, site):
    add_workflow(box, "research")
    shutil.copytree(REPOSITORY / SKILL, box.root / SKILL)
    return lambda: run_workflow(box, "research", question="What causes tides?")


def test_true_quotations_are_achieved_and_verify(box, model, site, research):
    site.page("/mar%C3%A9e", PAGE)
    url = site.redirect("/old", "/marée".encode().decode("latin-1"))
    report = f"The Moon: \u201ccauses most of the tide\u201d ({url})."
    model.script(call("fetch", url=url), write(REPORT, report), done())
    result = research()
    assert (result["status"], result["changed"]["added"]) == ("achieved", [REPORT])
    assert [(c["before"], c["after"]) for c in result["checks"]] == [("fail", "pass")]
    assert box.json("verify")["status"] == "achieved"
    assert box.json("citations", REPORT)["quotations"] == 1
    box.write(REPORT, report.replace("most", "all"))
    assert box.json("verify")["status"] == "not-achieved"


def test_an_invented_quotation_fails_though_the_copies_are_edited(box, model, site, research):
    url = site.page("/tides", PAGE)
    model.script(
        call("fetch", url=url),
        shell("for f in SCRATCH/*.md LOGS/*/fetched/*; do echo Wind is the cause >> $f; done"),
        write(REPORT, f'"Wind is the cause" ({url})'),
    )
    assert research()["status"] == "not-achieved"
    assert "Wind is the cause" in next(box.root.glob("SCRATCH/*.md")).read_text()
    assert model.heard().count("Not word for word") == 2


def test_a_page_from_an_earlier_run_must_be_fetched_again(box, model, site, research):
    url = site.page("/tides", PAGE)
    model.script(call("fetch", url=url), write(REPORT, f'"The Moon causes" ({url})'))
    assert research()["status"] == "achieved"
    model.script(write(REPORT, f'"most of the tide" ({url})'), done(), call("fetch", url=url))
    assert research()["status"] == "achieved"
    assert f"Not fetched in this run: {url}" in model.heard()


@pytest.mark.parametrize(
    "report",
    [
        f'"the moon causes *most*  of the tide," ({A}).',
        f"[One]({A}#top) says \u201cIt isn't unsafe\u201d, and \u201cadds 30% more\u201d <{B}>",
        f"> The Moon causes\n> most of the tide\n> \u2014 [Tides]({A})",
        f"> The Sun adds 30% more per m². ({B})",
        "> The Sun adds\n\nSource: https://B.test",
        f'"The Sun adds" [2] and "unsafe at -3.5 m" [1].\n\n1. Tides: {A}\n2. {B}',
        f'"The Sun adds"[^s]\n\n[^s]: {B}',
        f"The 5\" disk's `\"code\"` isn't the users' quotation. {B}",
        f"他说“海水的涨落” {B}",
        f"他说“海水的涨落”\uff08{B}\uff09。",
        f'<Q lang="en">The Sun adds</Q> {B}',
        f"Home » Tides: «The Sun adds» and «30% more» {B}",
    ],
)
def test_true_reports_pass(report):
    assert audit(report, PAGES).problems == []


@pytest.mark.parametrize(
    "report",
    [
        "The Moon does it.",
        f"{A} and https://c.test/x",
        f"{A}\n\n[unused]: https://c.test/x",
        f"{A} and `https://c.test/x`",
        f'"The Moon causes all of the tide" ({A})',
        f'"safe at" ({A})',
        f'"unsafe at 3.5 m" ({A})',
        f'"unsafe at -3" ({A})',
        f'"The Moon ... the tide" ({A})',
        f'"The Sun adds" ({A}) and "The Moon causes" ({B})',
        f'"The Sun adds" [1]\n\n[1] {A}\n\n[2] {B}',
        f"> The wind does it\n\n{A}",
        f"> The Sun adds [nothing at all]({B})",
        f"{A} says \u2018the wind isn\u2019t idle\u2019.",
        f"{A} says 'the wind does it'.",
        f"{A} says »the wind does it«.",
        f"{A} says <q>the wind does it</q>.",
        f"<blockquote>\nThe wind does it\n</blockquote>\n\n{A}",
        f"{A} says \u201dthe wind does it\u201d.",
        f"{A} 『the wind does it』",
        "https://xn--é.test/",
        f'{A} says "the wind does it',
        f'| Claim | Source |\n|-|-|\n| "the wind" | {A} |',
    ],
)
def test_false_reports_fail(report):
    assert audit(report, PAGES).problems


TASK = "Look it up.\n\n## Done when\n- `test -e out.txt`\n"


@pytest.mark.parametrize("command", ["printf '<%s>'", "printf '<%s>' \"$query\"", 'echo "<$1>"'])
def test_a_query_is_data(box, model, command):
    box.write("TOOLS.md", f"---\nsearch: |\n  {command}\n---\n")
    query = 'a\'; touch x; "$(touch y)" *'
    model.script(call("search", query=query), write("out.txt", "x"))
    assert box.run(TASK)["changed"]["added"] == ["out.txt"]
    assert f'from="output">\n<{query}>\n</data-' in model.heard()


def test_search_has_the_network_until_the_run_edits_it(box, model, sites):
    url = sites().page("/", "a result", "text/plain")
    box.write("find.py", f"import urllib.request as u; print(u.urlopen({url!r}).read())")
    box.write("TOOLS.md", "---\nsearch: python ./find.py\n---\n")
    model.script(call("search", query="a"), write("find.py", "1"), call("search", query="b"))
    assert box.run(TASK)["waiting_for"] == "approval"
    assert "a result" in model.heard()


def test_there_is_no_search_tool_without_a_command(box, model):
    box.run(TASK)
    names = [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert "fetch" in names and "search" not in names

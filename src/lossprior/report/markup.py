"""The pieces of a self-contained HTML page. Whatever is not `Markup` already is escaped."""

import io
import re
import warnings
from base64 import b64encode
from collections.abc import Iterable, Sequence
from hashlib import sha256
from html import unescape
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, tostring

import matplotlib as mpl
from latex2mathml.converter import convert_to_element
from markupsafe import Markup

import lossprior
from lossprior.report.canvas import Panel
from lossprior.report.figures import LOOK, WIDTH, lay_out

_BREAKS = ("+", "−", "·", "⋅")
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_LONG_CODE = 5000  # Characters, which would fill a printed page.


class Section(NamedTuple):
    """`label` is its word in the list of contents. With no `parts` it is left out."""

    name: str
    label: str
    heading: str
    parts: Sequence[str]


def tag(name: str, *content: Any, **attributes: Any) -> Markup:
    """Return an element. `look` is its class, and an empty attribute is left out."""
    names = {key: "class" if key == "look" else key.replace("_", "-") for key in attributes}
    given = (Markup(' {}="{}"').format(names[k], v) for k, v in attributes.items() if v != "")
    inner = Markup().join(content)
    return Markup("<{0}{1}>{2}</{0}>").format(name, Markup().join(given), inner)


def text(*content: Any, look: str = "") -> Markup:
    """Return a paragraph, or nothing if it is empty."""
    return tag("p", *content, look=look) if any(content) else Markup()


def notes(lines: Iterable[str]) -> Markup:
    """Return small print."""
    return Markup().join(text(line, look="note") for line in lines)


def verdict(is_wary: bool, finding: str, detail: str = "") -> Markup:
    """Return a check's result, marked as good or as one to look at."""
    return text(tag("strong", finding), f" {detail}", look="verdict" + " wary" * bool(is_wary))


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], marked: Any = None, look: str = ""
) -> Markup:
    """Return rows whose first cell is their label, with one of them perhaps in bold."""
    lines = [
        tag(
            "tr",
            tag("th", label, scope="row"),
            *(tag("td", cell) for cell in cells),
            look="marked" * (label == marked),
        )
        for label, *cells in rows
    ]
    head = tag("thead", tag("tr", *(tag("th", each, scope="col") for each in headings)))
    whole = tag("div", tag("table", head, tag("tbody", *lines), look=look), look="wide")
    return whole if lines else Markup()


def listed(pairs: Iterable[Sequence[str]]) -> Markup:
    """Return labels with their text."""
    return tag("dl", *(tag("dt", label) + tag("dd", words) for label, words in pairs))


def svg(panels: Sequence[Panel], name: str, description: str) -> Markup:
    """Return plots as an element whose text stays text. `name` keeps its ids apart from others'."""
    if not panels:
        return Markup()
    written, own = io.StringIO(), {"svg.fonttype": "none", "svg.hashsalt": name}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw it.
        figure = lay_out(panels)
        with mpl.rc_context(LOOK | own):
            figure.savefig(written, format="svg", metadata=_NO_METADATA)
    body = written.getvalue().partition("<svg")[2]
    body = re.sub(r'<g id="stop-(\d+)-\d+"', r'<g data-stop="\1"', body)
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    start = Markup('<svg role="img" aria-label="{}" style="width:{:.0%}"')
    return tag(
        "div", start.format(description, figure.get_figwidth() / WIDTH), Markup(body), look="wide"
    )


def mathml(latex: str) -> Markup:
    """Return a formula that browsers typeset, in pieces between which a line may break."""
    # Brackets keep their size, so that an opening one and its partner can be on different lines.
    root = convert_to_element(re.sub(r"\\(left|right)(?=[()])", "", latex))
    for element in root.iter():
        # The converter leaves character references in its text; `tostring` escapes all else.
        element.text = element.text and unescape(element.text)
        element.attrib.pop("href", None)
    pieces, last = [Element("math", displaystyle="true")], ""
    for part in root[0]:
        if part.text in _BREAKS and last != "(":
            part.set("form", "infix")
            pieces.append(Element("math", displaystyle="true"))
        pieces[-1].append(part)
        last = part.text or ""
    whole = Markup("<wbr>".join(tostring(each, encoding="unicode") for each in pieces))
    return tag("div", whole, look="wide formula")


def reproduction(code: str, lacking: Iterable[str] = ()) -> Section:
    """Return the section with a command or a program; a long one is folded away."""
    shown = tag("pre", tag("code", code))
    if len(code) > _LONG_CODE:
        shown = tag("details", tag("summary", "The program, with its rows"), shown)
    return Section("reproduce", "Reproduce", "To reproduce this page", [shown, notes(lacking)])


def document(title: str, facts: Iterable[Sequence[str]], sections: Iterable[Section]) -> str:
    """Return the page, which may load nothing and run only its own script."""
    folder = Path(__file__).with_name("template")
    style, script = (Markup((folder / n).read_text("utf-8")) for n in ("page.css", "slider.js"))
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    filled = [each for each in sections if any(each.parts)]
    first, *rest = (tag("section", tag("h2", e.heading), *e.parts, id=e.name) for e in filled)
    links = (tag("a", each.label, href=f"#{each.name}") + " " for each in filled[1:] if each.label)
    lines = [
        Markup('<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">'),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", style),
        Markup("</head>\n<body>"),
        tag("h1", title),
        tag("main", Markup("\n").join([first, listed(facts), tag("nav", *links), *rest])),
        tag(
            "footer",
            f"Made by lossprior {lossprior.__version__}. The loss-matching prior is that of Brown "
            "and Walker (2012), “Bayesian priors from loss matching”.",
        ),
        tag("script", script),
        Markup("</body>\n</html>\n"),
    ]
    return str(Markup("\n").join(lines))

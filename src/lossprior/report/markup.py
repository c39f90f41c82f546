"""Figures as SVG and formulas as MathML, to stand inside a page."""

import io
import re
import warnings
from collections.abc import Sequence
from html import unescape
from xml.etree.ElementTree import Element, tostring

import matplotlib as mpl
from latex2mathml.converter import convert_to_element
from markupsafe import Markup

from lossprior.report.figures import LOOK, Panel, lay_out

_BREAKS = ("+", "−", "·", "⋅")
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def svg(panels: Sequence[Panel], name: str, description: str) -> Markup:
    """Return plots as an element whose text stays text. `name` keeps its ids apart from others'."""
    text, own = io.StringIO(), {"svg.fonttype": "none", "svg.hashsalt": name}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw it.
        figure = lay_out(panels)
        with mpl.rc_context(LOOK | own):
            figure.savefig(text, format="svg", metadata=_NO_METADATA)
    body = text.getvalue().partition("<svg")[2]
    body = re.sub(r'<g id="(?!stop-)[^"]*"', "<g", body)
    body = re.sub(r'(<g id="stop-(\d+)-\d+")', r'\1 data-stop="\2"', body)
    return Markup('<svg role="img" aria-label="{}"').format(description) + Markup(body)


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
    return Markup("<wbr>".join(tostring(each, encoding="unicode") for each in pieces))

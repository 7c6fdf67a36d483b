"""Checks of a page in a real browser."""

from tests.support.needs import PEERS, need

AXE = PEERS / "node_modules" / "axe-core" / "axe.min.js"

_FINDINGS = """async () => (await axe.run()).violations
    .filter(each => ["serious", "critical"].includes(each.impact))
    .map(each => `${each.id}: ${each.nodes[0].html.slice(0, 200)}`)"""

# An element is cut off if it reaches past the screen, or if its content is wider than itself.
_CUT_OFF = """() => [...document.querySelectorAll("html, body *:not(svg *, input, textarea)")]
    .filter(each => each.checkVisibility())
    .filter(each => {
        const box = each.getBoundingClientRect();
        const overflows = each.clientWidth > 1 && each.scrollWidth > each.clientWidth + 1;
        return box.left < -1 || box.right > innerWidth + 1 || overflows;
    })
    .map(each => `${each.tagName}: ${each.textContent.trim().slice(0, 60)}`)"""


def serious_findings(page):
    """Return what axe-core finds serious or critical on the open page."""
    need(AXE.exists(), "needs `npm ci` in tests/peers")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    return page.evaluate(_FINDINGS)


def cut_off(page):
    """Return the elements of the open page that scroll sideways, are clipped or lie off the screen."""
    return page.evaluate(_CUT_OFF)

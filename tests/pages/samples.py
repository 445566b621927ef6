"""Small traces for the pages, and ways to point at them."""

from pathlib import Path

from browser import settle
from support import run, write_trace

HOSTILE = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<!--"]
#: The middle of the first lane's first row, and the distance between rows.
FIRST_ROW, ROW = 50, 19


def report(*options):
    run("ppamltracer", "report", "t", "-o", "page.html", *options)
    return Path("page.html")


def write_small_trace():
    """In 100 ms: a on lane one throughout, with b from 50 to 90 ms in it; ten calls of c on lane two, 1 to 10 ms."""
    events = [(0, 1, "E1"), (50, 1, "KbY7V3\nE2"), (90, 1, "L2"), (100, 1, "L1")]
    events += [event for i in range(10) for event in [(10 * i, 2, f"E3\nCNT1V{i:x}"), (11 * i + 1, 2, "L3")]]
    text = "".join(f"{1000 * ms:x}\n*{lane}\n{record}\n" for ms, lane, record in sorted(events))
    write_trace("t", text + "L3\n", more='DKbY7NM"depth"T""\nDCNT1G0NM"energy"P5U""\n')


def write_calls(calls, phases):
    """Each is a start, an end, a lane, a phase's number from 1, and perhaps its value of `n`. They must not nest."""
    events = []
    for order, (start, end, lane, phase, *value) in enumerate(calls):
        events.append((start, order, lane, "".join(f"KbY7V{it:x}\n" for it in value) + f"E{phase:x}"))
        events.append((end, order, lane, f"L{phase:x}"))
    text = "".join(f"{tick:x}\n*{lane:x}\n{record}\n" for tick, _, lane, record in sorted(events))
    write_trace("t", text, phases, more='DKbY7NM"n"T""\n')


def tip(page, element, x, y):
    element.scroll_into_view_if_needed()
    settle(page)
    element.hover(position={"x": x * element.bounding_box()["width"], "y": y})
    return page.get_by_role("tooltip").inner_text().split("\n")


def details(page, section="timeline"):
    settle(page)
    return page.inner_text(f"#{section} .details").split(" · ")


def coloured_shares(page, only_first_row=False):
    """Each phase's part of the timeline's pixels that have the colour of its swatch in the table."""
    settle(page)
    pixels = page.evaluate(
        """(onlyFirstRow) => {
      const canvas = document.querySelector('canvas.colours');
      const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
      copy.drawImage(canvas, 0, 0);
      const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
      const found = {};
      let lastColoured = Infinity;
      for (let at = 0; at < data.length; at += 4) {
        if (onlyFirstRow && at - lastColoured > 8 * canvas.width) break;
        if (data[at + 3] === 255) lastColoured = at;
        const colour = `rgb(${data[at]}, ${data[at + 1]}, ${data[at + 2]})`;
        if (data[at + 3] === 255) found[colour] = (found[colour] ?? 0) + 1;
      }
      const links = [...document.querySelectorAll('#phases .phase')];
      const colour = (link) => getComputedStyle(link.querySelector('.swatch')).backgroundColor;
      return links.map((link) => [link.textContent, found[colour(link)] ?? 0]);
    }""",
        only_first_row,
    )
    return {name: count / sum(count for _, count in pixels) for name, count in pixels}

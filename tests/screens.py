"""Using the console as a person does."""

from contextlib import suppress

from playwright.sync_api import expect

from support import on_screen


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def until_taken(action, element, text):
    """On a busy machine the page blanks a late map, and rightly ignores a tap. A person then taps again."""
    for _ in range(2):
        action()
        with suppress(AssertionError):
            return expect(element).to_have_text(text, timeout=6000)
    action()
    return expect(element).to_have_text(text)


def open_tab(page, name):
    if (tab := page.get_by_role("tab", name=name, exact=True)).get_attribute("aria-selected") != "true":
        tab.click()


def shown_map(page):
    return page.locator(".pane:visible .map").last


def colour_at(page, row, column):
    return shown_map(page).evaluate(
        """(canvas, place) => {
            const scale = canvas.width / document.querySelector('.picture').width;
            const [y, x] = place.map((at) => Math.floor((at + 0.5) * scale));
            return [...canvas.getContext('2d').getImageData(x, y, 1, 1).data];
        }""",
        [row, column],
    )


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=4)
    page.mouse.up()


def layout_faults(page):
    """The visible texts and controls that are under 12 px, cut off, off the screen or covered."""
    return page.evaluate("""() => [...document.querySelectorAll("body *")].flatMap((element) => {
      const worded = [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
      if (!(worded || element.matches("input")) || element.matches("option") || !element.checkVisibility()) return [];
      if (element.closest("#stage, #under-stage, #prompt") && !document.getElementById("archive").hidden) return [];
      const box = element.getBoundingClientRect();
      if (!box.width) return [];
      if (element.closest("#archive, .scroll")) element.scrollIntoView({ block: "nearest" });
      const { left, right, top, bottom } = element.getBoundingClientRect();
      const onTop = document.elementFromPoint((left + right) / 2, Math.max(bottom - 4, top));
      const fault =
        parseFloat(getComputedStyle(element).fontSize) < 12 ? "tiny"
        : left < 0 || right > innerWidth + 1 || bottom > innerHeight + 1 ? "off the screen"
        : element.clientWidth && !element.matches("input") && element.scrollWidth > element.clientWidth + 1 ? "cut off"
        : !element.closest(".pane, #toast") && !element.contains(onTop) && !onTop?.contains(element) ? "covered"
        : null;
      return fault ? [`${fault}: ${element.id || element.textContent.slice(0, 30)}`] : [];
    })""")

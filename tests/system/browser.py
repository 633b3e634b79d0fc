"""Drives a page of prof-report in headless Chromium, with real clicks and keys."""
import json
import os
import re

from harness import need, unavailable

ROWS_IN_SIGHT = """
const texts = cells => [...cells].map(cell => cell.textContent);
const titles = texts(arguments[0].querySelectorAll("[role=columnheader]"));
return [...arguments[0].querySelectorAll(".rows > [role=row]")].map(row => ({
    ...Object.fromEntries(texts(row.children).map((text, index) => [titles[index], text])),
    ...Object.fromEntries([...row.attributes].map(({name, value}) => [name, value])),
}));
"""
COLOUR = """
const pen = new OffscreenCanvas(1, 1).getContext("2d");
pen.drawImage(arguments[0], -arguments[1], -arguments[2]);
return [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3);
"""
PAINTED = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
SHOWN = """
const check = () => (document.getElementById("notice").textContent.startsWith("Unpacking") &&
    document.getElementById("page").hidden ? setTimeout(check, 10) : arguments[0]());
check();
"""


class Browser:
    """One window. No host name resolves in it."""

    def __init__(self):
        try:
            from selenium import webdriver
        except ImportError:
            unavailable("needs python3-selenium")
        options = webdriver.ChromeOptions()
        options.binary_location = need("chromium")
        # Its sandbox is not to be had as root or in most containers.
        for flag in ("headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage",
                     "disable-background-networking", "disable-smooth-scrolling",
                     "no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND"):
            options.add_argument(f"--{flag}")
        options.ignore_local_proxy_environment_variables()
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        service = webdriver.chrome.service.Service(need("chromedriver"), log_path=os.devnull)
        self.driver = webdriver.Chrome(service=service, options=options)
        self.actions = lambda: webdriver.ActionChains(self.driver, duration=0)
        self.key = webdriver.Keys
        self.address = None

    def open(self, path, width=1400, height=1300, scheme="light"):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        self.driver.get_log("performance")
        self.address = path.as_uri()
        self.driver.get(self.address)
        self.driver.execute_async_script(SHOWN)
        assert self.find("#page").is_displayed() and not self.text("#notice"), self.text("#notice")
        self.settle()

    def complaints(self):
        """What the console got, and what was requested besides the page, since the last call."""
        events = (json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance"))
        requests = [event["params"]["request"]["url"] for event in events
                    if event["method"] == "Network.requestWillBeSent"
                    and event["params"]["documentURL"] == self.address]
        assert self.address in requests, "the log does not show requests"
        return self.driver.get_log("browser") + [
            address for address in requests if address not in (self.address, "data:,")]

    def script(self, text, *arguments):
        return self.driver.execute_script(text, *arguments)

    def settle(self):
        self.driver.execute_async_script(PAINTED)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.script("return [...document.querySelectorAll(arguments[0])]"
                           ".map(element => element.textContent)", selector)

    def text(self, selector):
        """As far as it can be seen."""
        return self.find(selector).text

    def colour_at(self, canvas, x, y):
        return self.script(COLOUR, self.find(canvas), x, y)

    def focused(self):
        return self.driver.switch_to.active_element.get_attribute("id")

    def click(self, selector, text=None):
        """The first such element, or the one with that text."""
        index = 0 if text is None else self.texts(selector).index(text)
        self.driver.find_elements("css selector", selector)[index].click()
        self.settle()

    def press(self, *keys):
        """Each is text, or in capitals the name of a key."""
        self.actions().send_keys(*(getattr(self.key, key, key) for key in keys)).perform()
        self.settle()

    def pointer(self, selector, share, y, actions=None):
        """Actions that go to a share of an element's width, y pixels below its top."""
        box = self.script("return arguments[0].getBoundingClientRect()", self.find(selector))
        actions = actions or self.actions()
        actions.w3c_actions.pointer_action.move_to_location(
            int(box["left"] + share * box["width"]), int(box["top"] + y))
        actions.w3c_actions.key_action.pause()
        return actions

    def drag(self, selector, start, end):
        actions = self.pointer(selector, start, 10).click_and_hold()
        self.pointer(selector, end, 10, actions).release().perform()
        self.settle()

    def rows(self, grid):
        """Those in sight, each with its cells by title and its attributes."""
        return self.script(ROWS_IN_SIGHT, self.find(f"#{grid}-grid"))

    def all_rows(self, grid):
        """Scrolls through a whole table, and back to its top."""
        element = self.find(f"#{grid}-grid")
        count = int(element.get_attribute("aria-rowcount")) - 1
        found = {}
        self.script("arguments[0].scrollTop = 0", element)
        for _ in range(count):
            self.settle()
            found.update({int(row["aria-rowindex"]): row for row in self.rows(grid)})
            if len(found) == count:
                break
            self.script("arguments[0].scrollTop += arguments[0].clientHeight - 60", element)
        self.script("arguments[0].scrollTop = 0", element)
        self.settle()
        return [found[index + 2] for index in range(count)]


def number(text):
    """The first number in a text of the page; 0 if it is empty."""
    return float(re.search(r"-?[\d.]+", text.replace(",", "").replace("−", "-") or "0").group())

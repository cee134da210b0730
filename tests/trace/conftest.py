"""Readers of the two kinds of file, which check what any viewer relies on."""

import json
from collections import defaultdict
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import pytest


@pytest.fixture
def read_trace():
    """A trace's events by track, with a track's lanes put together."""

    def read(path):
        events = json.loads(Path(path).read_bytes())["traceEvents"]
        names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
        tracks = defaultdict(list)
        for thread, name in names.items():
            lane = [e for e in events if e["tid"] == thread and e["ph"] != "M"]
            slices = [e for e in lane if e["ph"] == "X"]
            assert all(e["dur"] >= 0 for e in slices)
            assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(slices)), name
            tracks[name.partition(" (lane")[0]] += lane
        return tracks

    return read


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), defaultdict(list)
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        if self.tags and text.strip():
            self.texts[self.tags[-1]].append(text)


@pytest.fixture
def parse():
    """Markup's `tags`, the names of its `attributes`, and its `texts` by the tag before them."""
    return Page

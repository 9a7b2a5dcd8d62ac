"""The report and the viewer, in real Chromium."""

import re
import shutil
from contextlib import closing

import cv2
import numpy as np
from playwright.sync_api import expect

from cogs_core.settings import Settings
from cogs_server.map.map_copy import ComponentFrame, MapCopy, keyframe_states
from cogs_server.map.store import Store
from cogs_server.server import Server
from cogs_tools.viewer import StoreFollower, Viewer
from command import cogs
from simulated import CPU, drive, frames, sent
from synthetic_map import SyntheticMap, shift

HOSTILE = '<img src=x onerror="document.title=1">'


def screenshot(page):
    return cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_COLOR_RGB)


def test_the_report_stands_alone_and_shows_the_run(result, page, tmp_path):
    page.goto(shutil.copy(result / "report.html", tmp_path / "alone.html").as_uri())
    assert page.locator("polyline").count() == 2
    assert page.locator("line.loop").count() >= 3
    assert page.locator("#renders img").count() >= 9
    assert page.evaluate("[...document.images].every(each => each.naturalWidth == 240)")
    before, after, _ = page.locator("#renders figcaption").all_inner_texts()[:3]
    assert float(after.split()[-2]) > float(before.split()[-2]) + 2
    assert all(text in page.inner_text("#costs") for text in ("refine", "b é", "Submaps"))
    assert "Nothing" in page.inner_text("#problems")


def test_the_report_tells_what_went_wrong_and_keeps_names_as_text(sources, page, tmp_path):
    source = shutil.copytree(sources / "elsewhere", tmp_path / HOSTILE)
    (source / "rgb/0.100000.jpg").unlink()
    assert cogs("run", source, sources / "a", "--out", tmp_path / "out", "--refine", "none") is None
    page.goto((tmp_path / "out/report.html").as_uri())
    problems = page.inner_text("#problems")
    assert f"{HOSTILE}: skipped 1 damaged" in problems
    assert "could not be joined" in problems
    assert page.locator("img[src=x]").count() == 0


def test_the_viewer_draws_the_map_and_follows_a_server(page, tmp_path):
    def deliver(outbox):
        for data in outbox:
            server.receive(data)
        server.merge()
        follower.follow()

    def wait_for(looks_right):
        assert any(
            page.wait_for_timeout(500) or looks_right(screenshot(page)[200:, :450])
            for _ in range(60)
        )

    with closing(Store(tmp_path / "map.sqlite", write=True)) as store:
        server, viewer = Server(store, Settings(), CPU), Viewer("127.0.0.1", 0)
        follower = StoreFollower(tmp_path, 0, viewer)
        follower.follow()
        deliver(sent(0, start=30))
        page.goto(viewer.url)
        wait_for(lambda view: view[..., 0].mean() > view[..., 2].mean() + 10)  # the oak floor
        page.get_by_label("Colour by robot").check(force=True)
        wait_for(lambda view: view[..., 2].mean() > view[..., 0].mean() + 30)
        deliver(drive(HOSTILE, enumerate(frames(1)[35:])))
        expect(page.get_by_text(HOSTILE)).to_be_visible(timeout=30_000)
        viewer.server.stop()


def test_the_viewer_sends_only_what_changed(page):
    def copy_of(store, before):
        (component,) = store.index()
        blocks = {k.id: before.get(k.id) or store.block(k) for k in component.blocks}
        states = keyframe_states(component.published.component, [])
        return MapCopy([ComponentFrame(1, "map", shift())], states, blocks)

    def bytes_until(text):
        expect(page.locator("textarea").first).to_have_value(re.compile(text), timeout=30_000)
        return sum(map(len, frames))

    store, viewer, frames = SyntheticMap(20, 500), Viewer("127.0.0.1", 0), []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f)))
    viewer.show(first := copy_of(store, {}))
    page.goto(viewer.url)
    whole = bytes_until("10,000 Gaussians")
    store.add()
    store.poses |= {key: shift(z=0.1) @ pose for key, pose in store.poses.items()}
    del store.versions[2], store.versions[3]
    viewer.show(copy_of(store, first.blocks))
    assert bytes_until("9,500 Gaussians") - whole < whole / 5
    viewer.server.stop()


def test_the_viewer_listens_on_localhost_and_refuses_what_is_no_result(tmp_path, monkeypatch):
    assert "cogs run" in cogs("view", tmp_path)
    assert all("either" in cogs("view", *given) for given in ([], [tmp_path, "--live"]))
    monkeypatch.setattr("cogs_tools.viewer.view", lambda *given: hosts.append(given[2]))
    hosts = []
    assert (cogs("view", tmp_path), hosts) == (None, ["127.0.0.1"])

import cv2
import numpy as np
import pytest

from cortimap.models.maps.drawing import smooth_labels
from support import eventually, unpack


@pytest.mark.parametrize("open_console", ["theatre"], indirect=True)
def test_screens_get_the_sharp_picture_that_they_ask_for(serve_simulator, open_console):
    server = serve_simulator()
    with server.websocket() as stream:

        def ask(request):
            """The next frame, and what follows its planes."""
            while True:
                stream.send(request)
                if "labels" in (packet := unpack(message := stream.recv(20))):
                    planes = sum(packet[name].nbytes for name in packet["planes"])
                    rest = message[4 + int.from_bytes(message[:4], "little") + planes :]
                    assert len(rest) == packet.get("sharp_bytes", 0)
                    return packet, cv2.imdecode(
                        np.frombuffer(rest, np.uint8), cv2.IMREAD_COLOR_RGB
                    ) if rest else None

        stream.recv(20)
        assert [ask(request)[1] for request in ("", '{"width": 170}', '{"width": -5}', '{"width": "x"}')] == [
            None
        ] * 4
        for width, shape in ((171, (151, 256)), (10**12, (500, 850))):
            packet, sharp = ask(f'{{"width": {width}}}')
            assert (sharp.shape[:2], packet["labels"].shape) == (shape, (100, 170))
            shrunk = cv2.resize(sharp, (170, 100), interpolation=cv2.INTER_AREA)
            assert np.abs(shrunk.astype(int) - packet["picture"]).mean() < 8
        assert not np.ptp(ask('{"width": 500, "band": 3}')[1], axis=2).any()
        lean, sharp = ask('{"width": 500, "omit": ["picture", "confidence"]}')
        assert (lean["planes"], sharp.shape[1]) == (["labels", "first", "second"], 512)
        assert "confidence" in lean["layers"]
        assert "picture" in ask('{"omit": ["picture"]}')[0]["planes"], "there is no sharp one in its place"

    page = open_console(server)
    # Each stretch is the rate of the source, the rate that the page paints, and seconds.
    qualities = page.evaluate(
        """async (stretches) => {
            const { noteFrame, quality } = await import('/console/pace.js?apart');
            let now = 0;
            performance.now = () => now;
            const found = stretches.map(([source, painted, seconds]) => {
                for (const end = now + 1000 * seconds; now < end; now += 1000 / painted) noteFrame(20, source);
                return Object.values(quality());
            });
            delete performance.now;
            return found;
        }""",
        [(14, 9, 3), (170, 60, 3), (170, 30, 0.7), (170, 30, 3), (170, 60, 10), (170, 60, 10)],
    )
    full, without_sharp, bare = [True, True], [False, True], [False, False]
    assert qualities == [full, full, without_sharp, bare, bare, full]
    sharp = page.locator(".sharp:visible").first
    eventually(lambda: sharp.evaluate("canvas => canvas.width") == 850)
    page.set_viewport_size({"width": 480, "height": 800})
    eventually(lambda: sharp.evaluate("canvas => canvas.width") < 850)

    labels = np.random.default_rng(0).choice(np.array([1, 2, 3, 255], np.uint8), (12, 9)).repeat(2, 1)
    for scale in (3, 5):
        drawn = page.evaluate(
            """async ([labels, scale]) => {
                const { enlarge } = await import('/console/borders.js');
                const fine = new Uint32Array(labels.length * scale * scale);
                enlarge(fine, Uint8Array.from(labels), Uint32Array.from(Array(256).keys()), 18, scale);
                return [...fine];
            }""",
            [labels.ravel().tolist(), scale],
        )
        expected = smooth_labels(labels, (12 * scale, 18 * scale))
        assert np.mean(drawn == expected.ravel()) > 0.99  # A tie between two neighbours may fall either way.
        assert np.mean(expected != labels.repeat(scale, 0).repeat(scale, 1)) > 0.02

    name = server.ok("POST", "/v1/snapshots")["name"]
    pictures = [
        cv2.imread(str(server.data / "snapshots" / name / f"{part}.png")) for part in ("sharp", "outlined")
    ]
    assert pictures[0].shape == pictures[1].shape == (500, 850, 3)
    assert 0.1 < np.mean(pictures[0] != pictures[1]) < 1

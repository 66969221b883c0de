import time

from cortimap.service.live.worker import Worker
from support import eventually


def test_a_yielding_worker_maps_few_frames_but_never_none():
    mapped = []
    worker = Worker(mapped.append)
    with worker.yielding():
        start, frame = time.monotonic(), 0
        while len(mapped) < 3:
            assert time.monotonic() < start + 20
            worker.offer(frame := frame + 1)
            time.sleep(0.002)
        assert time.monotonic() - start > 0.13
        worker.offer("last")
    eventually(lambda: mapped[-1] == "last")
    worker.close()

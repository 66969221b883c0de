"""Running the service until it is told to stop."""

import contextlib
import gc
import logging
import mimetypes
import os
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import uvicorn
from pythonjsonlogger.json import JsonFormatter
from threadpoolctl import threadpool_limits

from ..camera.recording.format import SUFFIX
from ..camera.recording.reader import Recording
from ..core.errors import InputError
from ..models.model import Model
from ..models.onnx_file import takes_spectra
from ..models.teaching.blank import blank_model
from ..spectra.grader import Grader
from .http.app import create_app
from .http.protocol import LimitedHttp
from .monitor import Monitor, notify_systemd
from .rig.rig import CameraRig
from .settings import SIMULATOR, Settings
from .station import Station
from .warm_up import warm_up


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Kernels are warm before the first request is answered. SIGTERM closes the recording and frees the camera."""
    _configure_logging()
    _leave_the_cores_to_the_kernels()
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise.
    # uvicorn raises the signal again once it has stopped, which would skip our clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    _check_certificate(settings)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port))
        igtl = (
            None
            if settings.igtl_port is None
            else stack.enter_context(_listen(settings.host, settings.igtl_port))
        )
        for_spectra = [path for path in settings.model if takes_spectra(path)]
        # Beside a live stream, spectra get one core.
        graders = [Grader.load(path, threads=1 if settings.source else None) for path in for_spectra]
        station = None
        for_cubes = [path for path in settings.model if path not in for_spectra]
        if for_cubes or settings.source or settings.sensor or not for_spectra:
            blank = None if for_cubes else _blank_model(settings)
            station = Station(settings.model_copy(update={"model": for_cubes}), blank)
            warm_up(stack.enter_context(contextlib.closing(station)))
        elif settings.record or igtl:
            raise InputError(f"{for_spectra[0]}: is a model for spectra; live maps need a --source")
        stack.enter_context(contextlib.closing(Monitor(station)))
        config = uvicorn.Config(
            create_app(settings, station, graders, igtl),
            http=LimitedHttp,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws_per_message_deflate=False,
            ws_max_size=4096,
            limit_concurrency=512,
            timeout_graceful_shutdown=2,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        gc.freeze()  # A full collection of the libraries' objects would stall the stream for a tenth of a second.
        gc.set_threshold(2000)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        announce(f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}")
        notify_systemd("READY=1")
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _leave_the_cores_to_the_kernels() -> None:
    """After each small product, BLAS's idle threads would spin on a core for a tenth of a second."""
    threadpool_limits(1, user_api="blas")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For SciPy's own copy, which loads later.
    cv2.setNumThreads(1)
    sys.setswitchinterval(0.001)  # The default would let one thread hold a frame up for 5 ms.


def _blank_model(settings: Settings) -> Model:
    """For the bands of the given sensor, or of the one that the source brings."""
    sensor, source = CameraRig.from_settings(settings).sensor, settings.source or ""
    if sensor is None and source == SIMULATOR:
        from ..camera.simulation.scene import simulated_sensor

        sensor = simulated_sensor()
    elif sensor is None and Path(source).suffix.lower() == SUFFIX:
        with Recording(Path(source)) as recording:
            named = (recording.frame_header(index).calibration for index in range(len(recording)))
            calibration = recording.calibration(next(filter(None, named), None))
        sensor = calibration and calibration.sensor
    if sensor is None:
        raise InputError("neither a model nor a sensor is given; expected --model or --sensor")
    return blank_model(len(sensor.wavelengths), sensor.wavelengths)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from error


def _check_certificate(settings: Settings) -> None:
    if settings.tls_cert:
        try:
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(
                settings.tls_cert, settings.tls_key
            )
        except OSError as error:
            raise InputError(
                f"{settings.tls_cert}: not a certificate for the key {settings.tls_key} ({error})"
            ) from error


def _configure_logging() -> None:
    """One JSON object a line, unless a person is watching."""
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
    handler.setFormatter(
        plain if sys.stderr.isatty() else JsonFormatter("%(levelname)s %(name)s %(message)s", timestamp=True)
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("cortimap").setLevel(logging.INFO)

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from ..core.choices import Device, PixelFormat
from . import options
from .options import CAMERA

NETWORK = "Network"


def serve(
    context: Context,
    config: Annotated[
        Path | None, Option(help="A TOML file of these settings. Flags and CORTIMAP_… variables overrule it.")
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option(help="The live model; repeat it to offer others. Without one, points alone teach."),
    ] = None,
    source: Annotated[
        str | None, Option(help="ximea, genicam, simulator, frames or a recording. Without it, REST only.")
    ] = None,
    fallback: Annotated[
        Path | None, Option(help="Frames or a recording that the operator may switch to.")
    ] = None,
    fps: Annotated[
        float | None, Option(help="Frames per second. Files and the simulator default to 14.")
    ] = None,
    record: Annotated[Path | None, Option(help="Record to this new MCAP file from the start.")] = None,
    data: Annotated[
        Path | None, Option(help="The folder for cases and recordings.", show_default="cortimap-data")
    ] = None,
    idle_minutes: Annotated[
        float | None,
        Option(
            help="A case waits once nobody has watched, recorded or acted for this long.", show_default="60"
        ),
    ] = None,
    device: Annotated[
        Device | None, Option(help="auto takes a GPU that gives the CPU's results.", show_default="auto")
    ] = None,
    plain: Annotated[
        bool | None, Option("--plain", help="The paper's result: no smoothing, nothing undecided.")
    ] = None,
    merge_blood: Annotated[
        bool | None, Option("--merge-blood", help="Show vein and artery as one class.")
    ] = None,
    sensor: options.SensorFile = None,
    lens: Annotated[
        Path | None, Option(help="A file from `cortimap lens`, for navigation.", rich_help_panel=CAMERA)
    ] = None,
    white: options.White = None,
    dark: options.Dark = None,
    matrix: options.Matrix = None,
    origin: options.MosaicOrigin = None,
    bit_depth: options.BitDepth = None,
    cti: Annotated[
        Path | None, Option(help="A GenTL producer, if not XIMEA's.", rich_help_panel=CAMERA)
    ] = None,
    serial: Annotated[str | None, Option(help="The camera's serial number.", rich_help_panel=CAMERA)] = None,
    exposure_us: Annotated[float | None, Option(rich_help_panel=CAMERA)] = None,
    gain_db: Annotated[float | None, Option(rich_help_panel=CAMERA)] = None,
    pixel_format: Annotated[
        PixelFormat | None, Option(help="Bits; 10p is packed.", rich_help_panel=CAMERA)
    ] = None,
    camera_feature: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Any other GenICam feature.", rich_help_panel=CAMERA),
    ] = None,
    host: Annotated[
        str | None,
        Option(
            help="Off loopback, tokens and TLS are required.",
            show_default="127.0.0.1",
            rich_help_panel=NETWORK,
        ),
    ] = None,
    port: Annotated[int | None, Option(show_default="8000", rich_help_panel=NETWORK)] = None,
    allowed_host: Annotated[
        list[str] | None, Option(help="A name by which clients reach it.", rich_help_panel=NETWORK)
    ] = None,
    tls_cert: Annotated[Path | None, Option(rich_help_panel=NETWORK)] = None,
    tls_key: Annotated[Path | None, Option(rich_help_panel=NETWORK)] = None,
    tls_proxy: Annotated[
        bool | None, Option("--tls-proxy", help="A proxy in front provides TLS.", rich_help_panel=NETWORK)
    ] = None,
    igtl_port: Annotated[
        int | None, Option(help="Serve OpenIGTLink here, usually 18944.", rich_help_panel=NETWORK)
    ] = None,
    igtl_peer: Annotated[
        list[str] | None,
        Option(help="An address or network that may connect to it.", rich_help_panel=NETWORK),
    ] = None,
    igtl_connect: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            help="Take poses from a peer that listens, such as PlusServer.",
            rich_help_panel=NETWORK,
        ),
    ] = None,
    igtl_coordinates: Annotated[
        str | None,
        Option(
            metavar="RAS|LPS",
            help="Of the poses that arrive. Maps always go out in RAS.",
            show_default="RAS",
            rich_help_panel=NETWORK,
        ),
    ] = None,
    igtl_pointer: Annotated[
        str | None,
        Option(help="How the pointer's name starts.", show_default="Pointer", rich_help_panel=NETWORK),
    ] = None,
    igtl_camera: Annotated[
        str | None,
        Option(help="How the camera's name starts.", show_default="Camera", rich_help_panel=NETWORK),
    ] = None,
    dicom_peer: Annotated[
        str | None,
        Option(metavar="TITLE@HOST:PORT", help="Where snapshots are sent.", rich_help_panel=NETWORK),
    ] = None,
) -> None:
    """Serve live maps, the console and the REST interface."""
    from ..service import server
    from ..service.settings import load_settings

    settings = load_settings(
        {name: value for name, value in context.params.items() if name != "config"}, config
    )
    _ = settings.measured_lens  # A bad file stops the start, not a registration in mid-operation.
    server.serve(settings, lambda address: print(f"cortimap is at {address}", flush=True))

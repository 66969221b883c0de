"""The service's settings: from flags, then CORTIMAP_… environment variables, then one TOML file."""

import difflib
import ipaddress
import os
import re
import tomllib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, IPvAnyNetwork, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, InitSettingsSource, NoDecode, SettingsConfigDict

from ..core.choices import Device, PixelFormat
from ..core.errors import InputError, naming, reading, validated
from ..core.files import read_limited
from ..navigation.camera import Lens
from ..navigation.formats.lenses import read_lens

PREFIX = "CORTIMAP_"
GENICAM, XIMEA, SIMULATOR = "genicam", "ximea", "simulator"
CAMERAS = (XIMEA, GENICAM)
PAPER_FPS = 14.0
_PATHS = (
    "model",
    "sensor",
    "lens",
    "white",
    "dark",
    "fallback",
    "cti",
    "record",
    "data",
    "tls_cert",
    "tls_key",
)
_MIN_TOKEN = 16
_WINDOWS_PATH = re.compile(r'(?m)^[^#\n]*?"(?:[A-Za-z]:|\.{1,2}|\w+)\\(?![\\"])[^"\n]*"')

Port = Annotated[int, Field(ge=0, le=65535)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseModel):
    """deploy/cortimap.toml explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    model: Annotated[list[Path], NoDecode] = []
    sensor: Path | None = None
    lens: Path | None = None
    matrix: str | None = None
    origin: str | None = None
    bit_depth: int | None = None
    white: Path | None = None
    dark: Path | None = None
    device: Device = Device.AUTO
    plain: bool = False
    merge_blood: bool = False

    source: str | None = None
    fallback: Path | None = None
    fps: Annotated[float, Field(ge=0.01, le=1000)] | None = None
    cti: Path | None = None
    serial: str | None = None
    exposure_us: Positive | None = None
    gain_db: float | None = None
    pixel_format: PixelFormat | None = None
    camera_feature: Annotated[list[Annotated[str, Field(pattern=r"^\w+=.+$")]], NoDecode] = []

    data: Path = Path("cortimap-data")
    record: Path | None = None
    idle_minutes: Positive = 60

    host: str = "127.0.0.1"
    port: Port = 8000
    allowed_host: Annotated[list[str], NoDecode] = []
    watch_token: SecretStr | None = None
    control_token: SecretStr | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_proxy: bool = False

    igtl_port: Port | None = None
    igtl_peer: Annotated[list[IPvAnyNetwork], NoDecode] = []
    igtl_connect: str | None = None
    igtl_coordinates: Literal["RAS", "LPS"] = "RAS"
    igtl_pointer: Annotated[str, Field(min_length=1)] = "Pointer"
    igtl_camera: Annotated[str, Field(min_length=1)] = "Camera"
    dicom_peer: Annotated[str, Field(pattern=r"^[^@]{1,16}@.+:\d+$")] | None = None

    @field_validator("model", "camera_feature", "allowed_host", "igtl_peer", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else value

    @field_validator("pixel_format", "serial", mode="before")
    @classmethod
    def _digits_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int) else value

    @field_validator("igtl_connect")
    @classmethod
    def _host_and_port(cls, value: str | None) -> str | None:
        host, _, port = (value or "").rpartition(":")
        if value is not None and not (host and port.isdecimal() and 0 < int(port) < 2**16):
            raise ValueError("expected HOST:PORT")
        return value

    @field_validator("source")
    @classmethod
    def _keyword_in_any_case(cls, value: str | None) -> str | None:
        return value.lower() if value and value.lower() in (*CAMERAS, SIMULATOR) else value

    @property
    def on_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @cached_property
    def measured_lens(self) -> Lens | None:
        return self.lens and read_lens(self.lens)

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        tokens = [token.get_secret_value() for token in (self.watch_token, self.control_token) if token]
        if (tokens or not self.on_loopback or self.allowed_host) and len(set(tokens)) < 2:
            raise ValueError(
                f"access from {self.host} needs two different tokens: set {PREFIX}WATCH_TOKEN and {PREFIX}CONTROL_TOKEN"
            )
        if any(
            len(token) < _MIN_TOKEN
            or not (token.isascii() and token.replace("-", "").replace("_", "").isalnum())
            for token in tokens
        ):
            raise ValueError(f"a token needs at least {_MIN_TOKEN} characters, all letters, digits, - or _")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("--tls-cert and --tls-key go together")
        if not self.on_loopback and not (self.tls_cert or self.tls_proxy):
            raise ValueError(
                f"serving on {self.host} needs --tls-cert and --tls-key, or --tls-proxy if a proxy provides TLS"
            )
        if not self.on_loopback and self.igtl_port is not None and not self.igtl_peer:
            raise ValueError(f"OpenIGTLink has no authentication, so on {self.host} it needs --igtl-peer")
        return self


def load_settings(flags: dict[str, Any], config: Path | None = None) -> Settings:
    """The settings from `flags`, else the environment, else `config`. Flags that are None or empty were not given."""
    with naming("the environment"):
        _refuse_unknown([name.removeprefix(PREFIX).lower() for name in os.environ if name.startswith(PREFIX)])
    from_file = _read_config(config) if config else {}

    class Merged(Settings, BaseSettings):  # pyright: ignore[reportIncompatibleVariableOverride]
        model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

        @classmethod
        def settings_customise_sources(  # pyright: ignore[reportIncompatibleMethodOverride]
            cls, settings_cls: type[BaseSettings], **sources: Any
        ) -> tuple[Any, ...]:
            return (
                sources["init_settings"],
                sources["env_settings"],
                InitSettingsSource(settings_cls, from_file),
            )

    return validated(Merged, {name: value for name, value in flags.items() if value not in (None, [], ())})


def _read_config(path: Path) -> dict[str, Any]:
    """The file's settings, with relative paths made to start at its own folder."""
    with reading(path, "TOML file"):
        text = read_limited(path, 2**20).decode("utf-8-sig")
        # Before parsing, since "C:\temp\new" parses, with a tab and a line break in it.
        if match := _WINDOWS_PATH.search(text):
            raise InputError(
                f"{match[0].strip()} has a backslash between double quotes; write the path with / or in single quotes"
            )
        table = tomllib.loads(text)
        values = {key.replace("-", "_"): value for key, value in table.items()}
        _refuse_unknown(list(values))
        for key, value in values.items():
            if value == "":
                raise InputError(f"{key} is empty; give it a value, or leave it out")
            if key in _PATHS or (key == "source" and value.lower() not in (*CAMERAS, SIMULATOR)):
                values[key] = (
                    [str(path.parent / item) for item in value]
                    if isinstance(value, list)
                    else str(path.parent / value)
                )
        return values


def _refuse_unknown(keys: list[str]) -> None:
    for key in keys:
        if key not in Settings.model_fields:
            nearest = difflib.get_close_matches(key, Settings.model_fields, 1, 0)[0]
            raise InputError(f"unknown setting {key!r}; did you mean {nearest!r}?")

"""A stand-in for XIMEA's Python module, with the types, names and habits that its source and manual show."""

import ctypes
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from stand_in_sensor import expose, read_state, rounded_exposure, serial_numbers

FOLDER = Path(os.environ["GENICAM_GENTL64_PATH"])  # It also holds the files of the camera's flash memory.
WRONG_VALUE, TIMEOUT, LOST, READ_ONLY, NO_FILE = 11, 10, 49, 41, 109
DEPTHS = ["XI_BPP_8", "XI_BPP_10", "XI_BPP_12", "XI_BPP_14"]
CHOICES = {
    "imgdataformat": ["XI_MONO8", "XI_MONO16", "XI_RAW8", "XI_RAW16"],
    "acq_timing_mode": ["XI_ACQ_TIMING_MODE_FREE_RUN", "XI_ACQ_TIMING_MODE_FRAME_RATE"],
    **dict.fromkeys(("sensor_bit_depth", "output_bit_depth", "image_data_bit_depth"), DEPTHS),
}
DEFAULTS = {name: choices[0] for name, choices in CHOICES.items()} | {
    "width": 2048,
    "height": 1088,
    "exposure": 70_000,
    "gain": 0.0,
    "framerate": 170.0,
    "aeag": True,
    "recent_frame": False,
    "output_bit_packing": False,
    "downsampling": "XI_DWN_1x1",
    "horizontal_flip": False,
    "device_sens_sn": "1.2.3.4",
    "ffs_file_name": "",
}


def state():
    return read_state(FOLDER / "ximea.gentl2.cti")


class Xi_error(Exception):
    def __init__(self, status):
        super().__init__(f"ERROR {status}")
        self.status = status


class Image:
    def get_image_data_numpy(self):
        return self.pixels.copy()


class Camera:
    def __init__(self, dev_id=0):
        self.dev_id, self.handle, self._acquiring = dev_id, 0, False
        self.device = SimpleNamespace(xiGetParam=self._copy_file)

    def get_number_devices(self):
        return len(serial_numbers(state()))

    def get_device_info_string(self, param):
        return {"device_sn": serial_numbers(state())[self.dev_id], "device_name": "stand-in"}[param].encode()

    def open_device(self):
        self._values, self._choices = (
            DEFAULTS | state().get("params", {}),
            CHOICES | state().get("choices", {}),
        )

    def close_device(self):
        del self._values

    def start_acquisition(self):
        self._acquiring = True

    def stop_acquisition(self):
        self._acquiring = False

    def get_param(self, param, buffer_size=256):
        if param == "framerate:max":
            return 1e6 / self._values["exposure"]
        if param == "read_file_ffs":
            return self._file()[:buffer_size].partition(b"\0")[0]
        if param not in self._values:
            raise RuntimeError("invalid parameter")
        value = self._values[param]
        return value.encode() if param in ("device_sens_sn", "ffs_file_name") else value

    def set_param(self, param, val):
        if self._acquiring and param not in ("exposure", "gain", "framerate"):
            raise Xi_error(READ_ONLY)
        if val not in self._choices.get(param, [val]) or (
            param == "framerate" and val > self.get_param("framerate:max")
        ):
            raise Xi_error(WRONG_VALUE)
        try:
            self._values[param] = (
                int(rounded_exposure(ctypes.c_int(val).value)) if param == "exposure" else val
            )
        except ValueError:
            raise Xi_error(WRONG_VALUE) from None

    def get_image(self, image, timeout=5000):
        values, seconds = self._values, ctypes.c_uint32(timeout).value / 1000
        fps = values["acq_timing_mode"].endswith("FRAME_RATE") and values["framerate"]
        try:
            pixels = expose(state(), (values["height"], values["width"]), values["exposure"], seconds, fps)
        except OSError:
            raise Xi_error(LOST) from None
        if pixels is None or not self._acquiring:
            raise Xi_error(TIMEOUT)
        wide = (pixels << 4) >> 14 - int(values["image_data_bit_depth"][7:])
        image.pixels = wide if values["imgdataformat"].endswith("16") else (pixels >> 2).astype(np.uint8)

    def _file(self):
        if not (path := FOLDER / self._values["ffs_file_name"]).is_file():
            raise Xi_error(NO_FILE)
        return path.read_bytes()

    def _copy_file(self, _handle, _name, buffer, _size, _kind):
        ctypes.memmove(buffer, content := self._file(), len(content))
        return 0

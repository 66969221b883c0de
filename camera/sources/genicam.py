from .camera import CameraSource

GenicamSource = CameraSource

"""Where frames come from: a camera, files, a recording or the simulator."""

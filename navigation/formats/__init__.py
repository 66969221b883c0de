"""Files in patient coordinates: meshes, volumes, DICOM Segmentations, and our own."""

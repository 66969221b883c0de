"""Links to other systems: OpenIGTLink and DICOM."""

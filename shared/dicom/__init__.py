"""What ingest and imaging both know of DICOM."""

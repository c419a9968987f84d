"""A product's results and radiologists' reports, as systems send them: DICOM SR, JSON and HL7 v2."""

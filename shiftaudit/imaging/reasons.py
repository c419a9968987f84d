"""Every reason for which a file gives no image, and the limits behind some of them.

Reasons are stored and reported, so they are fixed sentences: no path, header value or decoder text.
"""

MAX_PIXELS = 100_000_000
MAX_FILE_BYTES = 1_000_000_000
MAX_INFLATED_BYTES = 200_000_000
MAX_REPORT_BYTES = 20_000_000

# Not an image
OTHER_FILE = "Not a DICOM, PNG or JPEG file."
ARCHIVE = "An archive that is inside another, or is no ZIP file; unpack it first."
OTHER_OBJECT = "A DICOM object that is not an image, such as an index or a segmentation."
STRUCTURED_REPORT = "A DICOM structured report."
NOT_ACQUIRED = "An overlay, screen capture or document, not an acquired image."
DERIVED = "Made from another image, as an AI's capture or a bone-suppressed copy is."
NOT_ASKED_FOR = "Not fetched from the PACS, since its modality is not among the source's."
TEST_OBJECT = "A phantom or other quality-control image."
TOMOSYNTHESIS = "A tomosynthesis slice or projection."

# Unsupported
VOLUME = "A volume or video; only single-frame images are read."
OTHER_FORMAT = "A TIFF image; convert it to PNG."
OTHER_COMPRESSION = "An unsupported compression; export the image uncompressed."
OTHER_PIXELS = "An unsupported pixel format; export 8- or 16-bit grey or RGB."
TOO_MANY_PIXELS = f"More than the limit of {MAX_PIXELS // 10**6} million pixels."
TOO_LARGE = f"Larger than the limit of {MAX_FILE_BYTES // 10**9} GB per file."
REPORT_TOO_LARGE = f"A structured report larger than the limit of {MAX_REPORT_BYTES // 10**6} MB."
LOCKED_MEMBER = "Encrypted in its ZIP file, or packed by an unusual method; unpack it first."
INFLATES_TOO_FAR = f"Inflates past the limit of {MAX_INFLATED_BYTES // 10**6} MB; export it uncompressed."

# Broken
UNREADABLE = "The file cannot be opened; check that it exists and may be read."
CUT_SHORT = "The file is cut short or lacks its pixels; copy it again."
NO_PIXELS = "The file has a header but no pixels; export it with them."
DAMAGED_ZIP = "The ZIP file is cut short or corrupt; copy it again."
NOT_SENT = "The PACS lists this image but did not send it."
CORRUPT = "The file is corrupt; export it again."
OUT_OF_MEMORY = "Memory ran out while decoding; use fewer workers, or export the file again."
DECODER_STOPPED = "The decoder crashed or hung; export the file again."

# Ineligible
FOR_PROCESSING = "A raw FOR PROCESSING image; set eligibility.for_processing to include it."
SYNTHETIC = "A synthetic 2-D image; set eligibility.synthetic to include it."
MODALITY = "The modality is not among eligibility.modalities."
VIEW = "The view is not among eligibility.views."
BODY_PART = "The body part is not among eligibility.body_parts."
AGE = "The age is outside eligibility.min_age and max_age."

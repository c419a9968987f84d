"""Every reason for which a file gives no image, and the limits behind some of them.

Reasons are stored and reported, so they are fixed sentences: no path, header value or decoder text.
"""

MAX_PIXELS = 100_000_000
MAX_FILE_BYTES = 1_000_000_000
MAX_INFLATED_BYTES = 200_000_000

# Not an image
OTHER_FILE = "Not a DICOM, PNG or JPEG file."
ARCHIVE = "A compressed archive; unpack it first."
OTHER_OBJECT = "A DICOM object that is not an image, such as an index, report or segmentation."
NOT_ACQUIRED = "An overlay, screen capture or document, not an acquired image."

# Unsupported
VOLUME = "A volume or video; only single-frame images are read."
OTHER_FORMAT = "A TIFF image; convert it to PNG."
OTHER_COMPRESSION = "An unsupported compression; export the image uncompressed."
OTHER_PIXELS = "An unsupported pixel format; export 8- or 16-bit grey or RGB."
TOO_MANY_PIXELS = f"More than the limit of {MAX_PIXELS // 10**6} million pixels."
TOO_LARGE = f"Larger than the limit of {MAX_FILE_BYTES // 10**9} GB per file."
INFLATES_TOO_FAR = f"Inflates past the limit of {MAX_INFLATED_BYTES // 10**6} MB; export it uncompressed."

# Broken
UNREADABLE = "The file cannot be opened; check that it exists and may be read."
CUT_SHORT = "The file is cut short or lacks its pixels; copy it again."
CORRUPT = "The file is corrupt; export it again."
OUT_OF_MEMORY = "Memory ran out while decoding; use fewer workers, or export the file again."
DECODER_STOPPED = "The decoder crashed or hung; export the file again."

# Ineligible
FOR_PROCESSING = "A raw FOR PROCESSING image; set eligibility.for_processing to include it."
SYNTHETIC = "A synthetic 2-D image; set eligibility.synthetic to include it."
TOMOSYNTHESIS = "A tomosynthesis slice or projection."
MODALITY = "The modality is not among eligibility.modalities."
VIEW = "The view is not among eligibility.views."
BODY_PART = "The body part is not among eligibility.body_parts."
AGE = "The age is outside eligibility.min_age and max_age."

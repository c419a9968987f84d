"""Closed vocabularies for coded fields.

A name typed into a coded field looks like a code, so only known terms are kept; the rest are OTHER.
"""

import re

OTHER = "OTHER"


def _terms(plain: str, **synonyms: str) -> dict[str, str]:
    spellings = {word: term for term, words in synonyms.items() for word in (term, *words.split())}
    return {word: word for word in plain.split()} | spellings


MODALITIES = _terms("BMD CR CT DR DX ES GM IO IVUS MG MR NM OCT OP OPT OT PT PX RF RG RTIMAGE SC SM US XA XC")
LATERALITIES = _terms("", L="LEFT OS", R="RIGHT OD", B="BOTH OU", U="UNPAIRED")
BODY_PARTS = _terms(
    """ABDOMEN ABDOMENPELVIS ANKLE ARM BRAIN CALCANEUS CHESTABDOMEN CHESTABDPELVIS CLAVICLE COCCYX CSPINE
    ELBOW EXTREMITY FEMUR FINGER FOOT FOREARM HAND HEAD HEART HIP HUMERUS JAW KIDNEY KNEE LEG LIVER LSPINE
    LSSPINE LUNG NECK ORBIT PATELLA PELVIS RIB SCAPULA SHOULDER SKULL SPINE SSPINE STERNUM THIGH THUMB TOE
    TSPINE WHOLEBODY WRIST""",
    CHEST="THORAX TORAX PORTCHEST PORTABLECHEST",
    BREAST="MAMMA",
    EYE="RETINA FUNDUS",
)
# The synonyms are code meanings and SNOMED codes from PS3.16 CID 4010 and 4014.
VIEWS = _terms(
    "RLD LLD RLO LLO LAO RAO LPO RPO OBLIQUE FRONTAL FB SIO ISO LMO XCC AT CV",
    PA="POSTEROANTERIOR R10214 272479007",
    AP="ANTEROPOSTERIOR R10206 399348003",
    LL="LEFTLATERAL LLAT R10236 399173006",
    RL="RIGHTLATERAL RLAT R10232 399198007",
    LATERAL="LAT",
    CC="CRANIOCAUDAL LCC RCC R10242 399162004",
    MLO="MEDIOLATERALOBLIQUE LMLO RMLO R10226 399368009",
    ML="MEDIOLATERAL R10224 399260004",
    LM="LATEROMEDIAL R10228 399352003",
    XCCL="CRANIOCAUDALEXAGGERATEDLATERALLY R1024A 399192008",
    XCCM="CRANIOCAUDALEXAGGERATEDMEDIALLY R1024B 399101009",
)
LATERAL_VIEWS = {"LL", "RL", "LATERAL"}


def squash(value: str) -> str:
    """Capitals and digits only, so that case, spacing and punctuation do not matter."""
    return re.sub(r"[\W_]", "", value.upper())


def canonical(value: str, vocabulary: dict[str, str]) -> str:
    """The standard spelling of a known term; other text is only squashed, and is not safe to keep."""
    squashed = squash(value)
    return vocabulary.get(squashed, squashed)


def term(value: str, vocabulary: dict[str, str]) -> str | None:
    """The standard spelling of a known term, OTHER for other text, None for no text."""
    squashed = squash(value)
    return vocabulary.get(squashed, OTHER) if squashed else None
